# @package _global_
# Ojica (2024). The learning rate and the networks' sizes are our choices.
defaults:
  - _ojica2024_images
  - override /data: cifar10
  - override /partition: iid
  - override /generator: acgan
  - override /downstream: none

generator:
  rounds: ${fedgen.pick:${partition.name},{centralized:30,shard:150},90}
  learning_rate: 0.0002
  model:
    latents: 100
    hidden: 64
    instance_noise: 0.1

evaluation:
  judge: resnet50
