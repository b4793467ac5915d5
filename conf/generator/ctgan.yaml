defaults: [_base, _self_]

name: ctgan
rounds: 30
batch_size: 500
learning_rate: 0.0002
keep_optimizer: true
model:
  latents: 128
  hidden: 256
  pack: 10
