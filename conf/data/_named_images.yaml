modality: images
root: null
holdout: 0.0
validation: 0.0
min_count: 5
binarize: false
backbone: null
