defaults: [/_stage@_here_, _self_]

batch_size: 32
schedule: linear
synthetic: replay
synthetic_size: null
pretrain_epochs: 2
noise: 0.08
refit_head: true
