defaults: [_base, _self_]

name: autoregressive
rounds: 16
batch_size: 1024
learning_rate: 0.05
schedule: linear
strategy:
  name: forecast
model:
  hidden: 64
  depth: 2
  categories_first: true
  direct: true
  shrinkage: 12.0
  max_norm: null
# One step a round. People and related tables get it, since a part cannot draw its own context.
with_soap:
  rounds: 85
# Where the sites take steps of their own, or add noise. The shallow network bears both better.
without_soap:
  rounds: 30
  batch_size: 256
  learning_rate: 0.005
  keep_optimizer: true
  model:
    hidden: 128
    depth: 0
    categories_first: false
    direct: false
