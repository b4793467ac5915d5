defaults: [_named_images, _self_]

name: image_folder
path: null
test_path: null
holdout: 0.1
image_size: null
