# @package _global_
# Ojica (2024). The networks' sizes are our choices.
defaults:
  - _ojica2024_images
  - override /data: mnist
  - override /partition: iid
  - override /generator: cgan
  - override /downstream: none

generator:
  rounds: ${fedgen.pick:${partition.name},{centralized:30},250}
  learning_rate: 0.0002
  model:
    latents: 32
    hidden: 256
    instance_noise: 0.0

evaluation:
  judge: cnn
