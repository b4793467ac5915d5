defaults: [_base, _self_]

name: diffusion
skew_remedy: class_experts
batch_size: 32
learning_rate: 0.007
schedule: linear
model:
  hidden: 64
  width: 16
  levels: 1
  blocks: 1
  steps: 24
  guidance: 0.5
  fresh_noise: 0.0
