# @package _global_
# What the image runs of Ojica (2024) share. The batch size and the sample count are our choices.
screen: false

data:
  holdout: 0.0

partition:
  num_clients: 100

generator:
  local_epochs: 1
  fraction: 0.1
  batch_size: 64
  schedule: constant
  skew_remedy: none

evaluation:
  every: 5
  samples: 5000
