"""Makes a class's samples differ as photographs do: in pose, and in where their detail lies.

A Gaussian's draw blends many images, so each has its class's average texture all over. A classifier
that is trained on such samples relies on that texture, which a single photograph does not have.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.convolutions import Shape

# Detail is what an image of this many pixels a side cannot hold.
_COARSE_SIDE = 8
# The detail's gain is drawn at this many points a side, with this deviation of its logarithm.
_GAIN_POINTS, _GAIN_SPREAD = 5, 0.5
# The deviation of each entry of the affine map, which turns a sample by about four degrees.
_POSE_SPREAD = 0.1
# A class is left alone if its mean has this share of the detail, since its outlines are then fixed.
_ALIGNED_SHARE = 0.15


class Variety(nn.Module):
    """Images are (N, C * H * W)."""

    strengths: Tensor  # for each condition, from 0 if it is aligned to 1

    def __init__(self, shape: Shape, conditions: int) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("strengths", torch.zeros(conditions))

    def refit(self, condition: int, samples: Tensor) -> None:
        detail = _detail(samples.view(-1, *self.shape))
        share = detail.mean(0).square().mean() / detail.square().mean()
        self.strengths[condition] = (1 - share / _ALIGNED_SHARE).nan_to_num(0).clamp(min=0)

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
