defaults: [cvae, _self_]

name: conv_cvae
batch_size: 32
learning_rate: 0.003
model:
  latents: 32
  hidden: 16
