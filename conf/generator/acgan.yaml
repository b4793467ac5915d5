defaults: [_base, _self_]

name: acgan
skew_remedy: class_experts
batch_size: 16
learning_rate: 0.002
schedule: linear
model:
  latents: 32
  hidden: 16
  instance_noise: 0.3
