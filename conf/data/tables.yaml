defaults: [_tables, _self_]

name: tables
modality: related
path: null
keys: null
holdout: 0.1
