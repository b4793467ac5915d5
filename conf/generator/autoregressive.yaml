defaults: [_base, _self_]

name: autoregressive
rounds: 85
batch_size: 1024
learning_rate: 0.05
schedule: linear
strategy:
  name: soap
model:
  hidden: 64
  depth: 2
  categories_first: true
  shrinkage: 12.0
  max_norm: null
