# @package _global_
# Ojica (2024). The networks' sizes are our choices.
defaults:
  - _ojica2024_images
  - override /data: mnist
  - override /partition: iid
  - override /generator: cvae
  - override /downstream: none

generator:
  rounds: ${fedgen.pick:${partition.name},{centralized:50,shard:135},95}
  learning_rate: 0.001
  model:
    latents: 16
    hidden: 256
    kl_weight: 1.0
    prior_components: 0

evaluation:
  judge: cnn
