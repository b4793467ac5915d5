defaults: [_tables, _self_]

name: table
path: null
test_path: null
holdout: 0.1
