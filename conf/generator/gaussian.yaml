defaults: [_base, _self_]

name: gaussian
rounds: 1
model:
  waves: 200
