defaults: [_base, _self_]

name: resnet18
model:
  norm: batch
