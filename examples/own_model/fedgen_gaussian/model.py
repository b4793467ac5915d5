"""Each class is one mean image plus noise."""

import math

import torch
from torch import Tensor, nn

from fedgen import extend


class Gaussian(extend.ImageGenerator):
    class Options(extend.Options):
        deviation: float

    def __init__(self, schema, options: Options) -> None:
        super().__init__(schema, options)
        self.means = nn.Embedding(len(schema.classes), math.prod(schema.shape))
        nn.init.zeros_(self.means.weight)

    def objectives(self) -> list[extend.Objective]:
        return [extend.Objective("loss", list(self.parameters()), self.loss)]

    def loss(self, batch) -> Tensor:
        return (self.means(batch.labels) - batch.features.flatten(1) / 255).square().sum(1)

    def generate(self, labels: Tensor) -> Tensor:
        means = self.means(labels)
        return means + self.options.deviation * torch.randn_like(means)
