# @package _global_
# Ojica (2024), IID. Its other set-ups are partition=shard and partition=centralized.
# It states no number of rounds, so that and the model's settings are the ctgan package's defaults.
defaults:
  - override /data: adult
  - override /partition: iid
  - override /generator: tvae
  - override /downstream: none

screen: false

data:
  # At 100 tiny clients, any higher count would remove most of the tails.
  min_count: 1

partition:
  num_clients: 100

generator:
  rounds: 300
  local_epochs: 1
  fraction: 0.1
  batch_size: 500
  learning_rate: 0.001
  schedule: constant
  keep_optimizer: false
  strategy:
    name: fedavg
  model:
    latents: 128
    hidden: 128
    reconstruction_weight: 2.0
