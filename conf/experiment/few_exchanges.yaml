# @package _global_
# An image classifier in few exchanges. One exchange of sums gives a Gaussian for each class, and
# its samples let the coordinator take several steps on each gradient from the sites.
defaults:
  - override /generator: class_gaussian
  - override /downstream: cnn

generator:
  model:
    waves: 600

downstream:
  rounds: 22
  rows_per_round: 12000
  strategy:
    name: forecast
    learning_rate: 0.008
  pretrain_epochs: 1
  synthetic_size: 30000
  noise: 0.0
