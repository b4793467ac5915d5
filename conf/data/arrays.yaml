defaults: [_named_images, _self_]

name: arrays
path: null
test_path: null
holdout: 0.1
image_size: null
