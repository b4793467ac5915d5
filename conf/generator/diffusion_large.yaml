# For GPUs.
defaults: [diffusion, _self_]

rounds: 200
batch_size: 64
learning_rate: 0.0005
model:
  hidden: 128
  width: 64
  levels: 2
  blocks: 4
  steps: 32
