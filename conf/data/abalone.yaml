defaults: [_tables, _self_]

name: abalone
root: null
