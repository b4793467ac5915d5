defaults: [_base, _self_]

name: exquisitenet
