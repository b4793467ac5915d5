defaults: [_base, _self_]

name: class_gaussian
rounds: 1
model:
  waves: 200
