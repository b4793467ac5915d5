"""An image as its smoothest cosine waves, as in JPEG. The basis is fixed, so it reveals nothing."""

import math

import torch
from torch import Tensor

from fedgen.images.read.pictures import Shape
from fedgen.learning.model import centred

# Colour varies more slowly than brightness, so its waves are kept up to half the frequency.
_COLOUR_PENALTY = 2


class CosineBasis:
    def __init__(self, shape: Shape, dimensions: int) -> None:
        channels, height, width = shape
        self._scale = math.sqrt(channels * height * width)
        self._waves = [_waves(side, min(side, dimensions)) for side in shape]
        colour, down, across = (torch.arange(len(waves)) for waves in self._waves)
        frequency = (down[:, None] + 0.5).square() + (across + 0.5).square()
        cost = torch.where(colour > 0, _COLOUR_PENALTY**2, 1)[:, None, None] * frequency
        self._grid = cost.shape
        self._kept = cost.flatten().argsort(stable=True)[:dimensions]

    def __len__(self) -> int:
        return len(self._kept)

    def coefficients(self, pixels: Tensor) -> Tensor:
        """uint8 (N, C, H, W) to (N, D), each of length 1 at most."""
        colour, down, across = (waves.to(pixels.device) for waves in self._waves)
        spectrum = torch.einsum("kc,nchw->nkhw", colour, down @ centred(pixels) @ across.T)
        return spectrum.flatten(1)[:, self._kept] / self._scale

    def intensities(self, coefficients: Tensor) -> Tensor:
        """(N, D) to (N, C, H, W), on a scale of 0 to 1 that they may overshoot."""
        colour, down, across = (waves.to(coefficients.device) for waves in self._waves)
        spectrum = coefficients.new_zeros(len(coefficients), self._grid.numel())
        spectrum[:, self._kept] = coefficients * self._scale
        planes = torch.einsum("kc,nkhw->nchw", colour, spectrum.view(-1, *self._grid))
        return (down.T @ planes @ across + 1) / 2


def _waves(length: int, count: int) -> Tensor:
    """The first rows of the orthonormal DCT-II matrix, (count, length)."""
    places = (torch.arange(length, device="cpu") + 0.5) / length
    waves = (math.pi * torch.arange(count, device="cpu")[:, None] * places).cos()
    return waves / waves.norm(dim=1, keepdim=True)
