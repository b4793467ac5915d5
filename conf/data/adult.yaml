defaults: [_tables, _self_]

name: adult
root: null
