"""DCGAN's strided stacks (Radford et al., 2016), for images of any size.

Group norm stands in for batch norm, whose statistics would describe one site's classes.
"""

import math

from torch import Tensor, nn

Shape = tuple[int, int, int]

_SMALLEST_SIDE = 4
_MAX_WIDENING = 8


def pyramid(shape: Shape, width: int, smallest_side: int = _SMALLEST_SIDE) -> list[Shape]:
    """The image's shape, then one or more maps, each with half the sides and twice the channels."""
    shapes = [shape]
    while len(shapes) == 1 or max(shapes[-1][1:]) > smallest_side:
        channels = width * min(2 ** (len(shapes) - 1), _MAX_WIDENING)
        shapes.append((channels, -(-shapes[-1][1] // 2), -(-shapes[-1][2] // 2)))
    return shapes


def group_norm(channels: int) -> nn.GroupNorm:
    """At least four channels a group, so that even a map of one pixel has a spread."""
    return nn.GroupNorm(math.gcd(channels, 8, max(1, channels // 4)), channels)


def shrinking(shape: Shape, width: int, outputs: int, *, normalise: bool) -> nn.Sequential:
    """(N, *shape) to (N, outputs)."""
    shapes = pyramid(shape, width)
    layers: list[nn.Module] = []
    for level, (channels, rows, columns) in enumerate(shapes[:-1]):
        wider = shapes[level + 1][0]
        padding = (1 + rows % 2, 1 + columns % 2)  # rounds an odd side's half up
        layers.append(nn.Conv2d(channels, wider, 4, 2, padding))
        if normalise and level:
            layers.append(group_norm(wider))
        layers.append(nn.LeakyReLU(0.2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(math.prod(shapes[-1]), outputs))


def seed_size(shape: Shape, width: int) -> int:
    return math.prod(pyramid(shape, width)[-1])


def growing(shape: Shape, width: int) -> nn.Sequential:
    """(N, seed_size) to (N, *shape), with no last activation."""
    smallest, *shapes = reversed(pyramid(shape, width))
    layers: list[nn.Module] = [nn.Unflatten(1, smallest)]
    channels = smallest[0]
    for narrower, rows, columns in shapes:
        doubling = nn.ConvTranspose2d(channels, narrower, 4, 2, padding=1)
        layers += [group_norm(channels), nn.ReLU(), doubling, _Crop(rows, columns)]
        channels = narrower
    return nn.Sequential(*layers)


class _Crop(nn.Module):
    """Doubling overshoots an odd side by one."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows, self.columns = rows, columns

    def forward(self, maps: Tensor) -> Tensor:
        return maps[..., : self.rows, : self.columns]
