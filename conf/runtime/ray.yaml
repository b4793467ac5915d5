defaults: [local, _self_]

name: ray
workers: null
address: null
