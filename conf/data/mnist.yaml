defaults: [_named_images, _self_]

name: mnist
