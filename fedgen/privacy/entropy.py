"""Randomness straight from the operating system. The coordinator knows the run's seed."""

import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from fedgen.protocol.fixed_point import SPACING


def uniform(shape: Sequence[int]) -> Tensor:
    """float64, strictly between 0 and 1."""
    count = math.prod(shape)
    words = torch.frombuffer(bytearray(os.urandom(8 * max(1, count))), dtype=torch.int64)
    return ((words[:count] & (2**52 - 1)).double() + 0.5).div(2**52).view(tuple(shape))


def with_gaussian_noise(values: Tensor, deviation: float) -> Tensor:
    """Added in float64. Callers round the sum, which hides the gaps between possible noises."""
    noise = torch.special.ndtri(uniform(values.shape)) * deviation
    return values.double() + noise.to(values.device)


def noisy_on_grid(values: Tensor, deviation: float) -> Tensor:
    """With noise, as multiples of a power of two that a secure sum holds exactly.

    The grid is so much finer than the noise that a total of several sites' values has the
    distribution of the Gaussian mechanism's result with rounding errors added afterwards.
    """
    spacing = max(2.0 ** (math.floor(math.log2(deviation)) - 6), SPACING)
    return (with_gaussian_noise(values, deviation) / spacing).round() * spacing


def poisson_sample(count: int, rate: float) -> Tensor:
    """The indices of a sample that holds each row with chance `rate`, whatever the others do."""
    return (uniform([count]) < rate).nonzero().squeeze(1)
