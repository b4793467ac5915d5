defaults: [_base, _self_]

name: tvae
rounds: 30
batch_size: 500
learning_rate: 0.001
keep_optimizer: true
model:
  latents: 128
  hidden: 128
  reconstruction_weight: 2.0
