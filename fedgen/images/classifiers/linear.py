"""One linear layer on a backbone's features, or else on the pixels."""

import math

import torch
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.images.generators.class_gaussian import Gaussian
from fedgen.images.schema import ImageSchema
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import Generator, centred


class Linear(Classifier):
    modalities = ("images",)

    def __init__(self, schema: ImageSchema, options: Section) -> None:
        super().__init__(schema, options)
        width = schema.backbone.width if schema.backbone else math.prod(schema.shape)
        self.head = nn.Linear(width, len(schema.classes))
        # Features have length 1. This gives each a size of about 1, which learning rates assume.
        self._scale = math.sqrt(width)

    def embed(self, features: Tensor) -> Tensor:
        return features * self._scale if self.schema.backbone else centred(features).flatten(1)

    @torch.no_grad()
    def derive_from(self, generator: Generator) -> bool:
        if not (self.schema.backbone and isinstance(generator, Gaussian)):
            return False
        weight, bias = generator.gaussians.discriminant()
        self.head.weight.copy_(weight / self._scale)
        self.head.bias.copy_(bias)
        return True


MODEL = Linear
