"""A frozen pretrained network, whose features take the place of pixels."""
