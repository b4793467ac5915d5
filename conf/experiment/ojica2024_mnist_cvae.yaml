# @package _global_
# Ojica (2024). The network and the batch size are those of the code that the thesis links.
defaults:
  - _ojica2024_images
  - override /data: mnist
  - override /partition: iid
  - override /generator: cvae
  - override /downstream: none

generator:
  rounds: ${fedgen.pick:${partition.name},{centralized:50,shard:135},95}
  batch_size: 32
  learning_rate: 0.001
  model:
    latents: 3
    hidden: 256
    kl_weight: 1.0
    prior_components: 0
    reconstruction: squared
    layers: 2
    label_encoder: false

evaluation:
  judge: cnn
