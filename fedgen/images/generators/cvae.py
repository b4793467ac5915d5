"""A conditional VAE (Sohn et al., 2015) with one hidden layer each way."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.autoencoder import Autoencoder
from fedgen.images.schema import ImageSchema


class CVAE(Autoencoder):
    def __init__(self, schema: ImageSchema, options: Autoencoder.Options) -> None:
        super().__init__(schema, options)
        self.encoder = _mlp(self.pixels + self.conditions, options.hidden, 2 * options.latents)
        self.decoder = _mlp(options.latents + self.conditions, options.hidden, self.pixels)

    def encode(self, images: Tensor, conditions: Tensor) -> Tensor:
        return self.encoder(self._joined(images.flatten(1), conditions))

    def decode(self, codes: Tensor, conditions: Tensor) -> Tensor:
        return self.decoder(self._joined(codes, conditions))

    def _joined(self, values: Tensor, conditions: Tensor) -> Tensor:
        return torch.cat([values, F.one_hot(conditions, self.conditions).float()], dim=1)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


MODEL = CVAE
