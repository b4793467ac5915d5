defaults: [_base, _self_]

name: exquisitenet
pretrain_epochs: 4
pretrain_scale: 4
replay_steps: 80
refit_head: true
