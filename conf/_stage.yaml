# What the generator's and the classifier's training have in common.
rounds: 10
local_epochs: null
fraction: 1.0
rows_per_round: null
batch_size: 64
optimizer: adam
learning_rate: 0.001
momentum: 0.0
weight_decay: 0.0
schedule: constant
keep_optimizer: false
strategy:
  name: fedavg
  mu: 0.01
  momentum: 0.9
  learning_rate: null
  bad_share: 0.2
load: null
