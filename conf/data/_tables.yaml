modality: tables
target: null
columns: null
holdout: 0.0
validation: 0.0
min_count: 5
hide_tails: false
