"""Changes to a VAE's samples that only the model files of earlier releases have.

No new model gets them, since a classifier gained no more from them than seeds differ.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.convolutions import Shape

_AXES = (1, 2, 3)
# Grain grows with this power of an image's busyness.
_CONTRAST = 1.5
# The deviation of the logarithm of a sample's contrast.
_CONTRAST_SPREAD = 0.25
# Detail is what an image of this many pixels a side cannot hold.
_COARSE_SIDE = 8
# The detail's gain is drawn at this many points a side, with this deviation of its logarithm.
_GAIN_POINTS, _GAIN_SPREAD = 5, 0.5
# The deviation of each entry of the affine map, which turns a sample by about four degrees.
_POSE_SPREAD = 0.1


class Grain(nn.Module):
    """Noise with a fitted spectrum, where an image is busy. Images are (N, C * H * W)."""

    amplitudes: Tensor  # of each frequency, at a busyness of 1

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("amplitudes", torch.zeros(shape))

    def with_contrast(self, noise: Tensor) -> Tensor:
        """Scales each row of the prior's draws."""
        logarithms = _CONTRAST_SPREAD * (torch.randn_like(noise[:, :1]) - _CONTRAST_SPREAD)
        return noise * logarithms.exp()

    def added_to(self, smooth: Tensor) -> Tensor:
        white = torch.fft.fftn(torch.randn_like(smooth).view(-1, *self.shape), dim=_AXES)
        noise = torch.fft.ifftn(white * self.amplitudes, dim=_AXES).real
        return smooth + (noise * self._busyness(smooth).sqrt()).flatten(1)

    def _busyness(self, flat: Tensor) -> Tensor:
        """How much the pixels around each one differ, in percent of the range. (N, 1, H, W)."""
        images = 100 * flat.view(-1, *self.shape)
        return _blurred((images - _blurred(images)).square().mean(1, keepdim=True)) ** _CONTRAST


def _blurred(images: Tensor) -> Tensor:
    return F.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)


class Variety(nn.Module):
    """Uneven detail, and a small change of pose. Images are (N, C * H * W)."""

    strengths: Tensor  # for each condition, from 0 if it is aligned to 1

    def __init__(self, shape: Shape, conditions: int) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("strengths", torch.zeros(conditions))

    def varied(self, samples: Tensor, condition: int) -> Tensor:
        if not (strength := float(self.strengths[condition])):
            return samples
        images = _with_uneven_detail(samples.view(-1, *self.shape), strength * _GAIN_SPREAD)
        return _posed(images, strength * _POSE_SPREAD).flatten(1)


def _detail(images: Tensor) -> Tensor:
    sides = images.shape[2:]
    coarse = [min(side, _COARSE_SIDE) for side in sides]
    small = F.interpolate(images, coarse, mode="bilinear", antialias=True)
    return images - F.interpolate(small, sides, mode="bilinear")


def _with_uneven_detail(images: Tensor, spread: float) -> Tensor:
    draws = torch.randn(len(images), 1, _GAIN_POINTS, _GAIN_POINTS, device=images.device)
    logarithms = F.interpolate(spread * (draws - spread / 2), images.shape[2:], mode="bicubic")
    return images + logarithms.expm1() * _detail(images)


def _posed(images: Tensor, spread: float) -> Tensor:
    draws = torch.randn(len(images), 2, 3, device=images.device)
    # The map is in shares of each side, which would slant a wide or tall image more.
    height, width = images.shape[2:]
    draws[:, 0, 1] *= min(1, height / width)
    draws[:, 1, 0] *= min(1, width / height)
    maps = torch.eye(2, 3, device=images.device) + spread * draws
    places = F.affine_grid(maps, list(images.shape), align_corners=False)
    return F.grid_sample(images, places, "bicubic", "reflection", align_corners=False)
