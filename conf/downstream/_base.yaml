defaults: [/_stage@_here_, _self_]

batch_size: 32
schedule: linear
synthetic: replay
synthetic_size: null
pretrain_epochs: 2
pretrain_scale: 1
pretrain_optimizer: null
replay_steps: 200
synthetic_share: null
augment: []
noise: 0.05
refit_head: false
