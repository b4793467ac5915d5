# @package _global_
# Cho (2024), GenFL. Adam and the synthetic set's size are our choices. The study describes no
# CVAE, so this has that of Ojica (2024).
defaults:
  - override /data: mnist
  - override /partition: dirichlet
  - override /generator: cvae
  - override /downstream: exquisitenet

screen: false

data:
  binarize: true

generator:
  rounds: 20
  local_epochs: 2
  batch_size: 32
  learning_rate: 0.001
  schedule: constant
  skew_remedy: none
  model:
    latents: 3
    hidden: 256
    kl_weight: 1.0
    prior_components: 0
    reconstruction: squared
    layers: 2
    label_encoder: false

downstream:
  rounds: 10
  local_epochs: 2
  batch_size: 32
  learning_rate: 0.001
  schedule: constant
  synthetic: pretrain
  pretrain_epochs: 5
  pretrain_scale: 1
  noise: 0.0
  refit_head: false
