defaults: [_named_images, _self_]

name: fashion_mnist
