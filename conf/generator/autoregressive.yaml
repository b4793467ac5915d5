defaults: [_base, _self_]

name: autoregressive
rounds: 30
batch_size: 256
learning_rate: 0.005
schedule: linear
keep_optimizer: true
strategy:
  name: scaffold
model:
  hidden: 128
  shrinkage: 12.0
  depth: 0
  max_norm: null
