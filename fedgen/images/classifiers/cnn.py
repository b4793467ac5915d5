"""A small CNN: two convolutions and one hidden layer, without batch norm."""

import torch
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.images.schema import ImageSchema
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import centred

_WIDTHS = (16, 32)
_HIDDEN = 256
# Larger feature maps are averaged down to this, which bounds the hidden layer.
_MAX_SIDE = 8


class SmallCNN(Classifier):
    modalities = ("images",)

    def __init__(self, schema: ImageSchema, options: Section) -> None:
        super().__init__(schema, options)
        channels, *sides = schema.shape
        layers: list[nn.Module] = []
        for width in _WIDTHS:
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            layers += [convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
            channels, sides = width, [-(-side // 2) for side in sides]
        if max(sides) > _MAX_SIDE:
            sides = [min(side, _MAX_SIDE) for side in sides]
            layers.append(nn.AdaptiveAvgPool2d((sides[0], sides[1])))
        self.convolutions = nn.Sequential(*layers)
        self.hidden = nn.Linear(channels * sides[0] * sides[1], _HIDDEN)
        self.head = nn.Linear(_HIDDEN, len(schema.classes))

    def embed(self, features: Tensor) -> Tensor:
        # `to` gives even a single channel the strides that select the fast kernels.
        maps = self.convolutions(centred(features).to(memory_format=torch.channels_last))
        return self.hidden(maps.permute(0, 2, 3, 1).flatten(1)).relu()


MODEL = SmallCNN
