defaults: [_named_images, _self_]

name: cifar100
