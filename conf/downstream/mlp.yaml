defaults: [_base, _self_]

name: mlp
batch_size: 128
learning_rate: 0.003
noise: 0.0
refit_head: false
