# @package _global_
# Ojica (2024). It states no budget, so this has the ACGAN's. The rate and sizes are our choices.
defaults:
  - _ojica2024_images
  - override /data: cifar10
  - override /partition: iid
  - override /generator: conv_cvae
  - override /downstream: none

generator:
  rounds: ${fedgen.pick:${partition.name},{centralized:30,shard:150},90}
  learning_rate: 0.001
  model:
    latents: 64
    hidden: 32
    kl_weight: 1.0
    prior_components: 0

evaluation:
  judge: resnet50
