defaults: [_base, _self_]

name: marginals
rounds: 3
model:
  may_give_way: false
