defaults: [_base, _self_]

name: cgan
skew_remedy: class_experts
batch_size: 16
learning_rate: 0.003
schedule: linear
model:
  latents: 16
  hidden: 128
  instance_noise: 0.0
