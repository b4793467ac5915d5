defaults: [_base, _self_]

name: linear
batch_size: 128
learning_rate: 0.003
replay_steps: null
noise: 0.0
