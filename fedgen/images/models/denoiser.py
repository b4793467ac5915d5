"""The diffusion model's network: dense layers draft the clean image, and a U-Net corrects it.

The draft sees the whole image, so it learns outlines in the hundred steps that a federation
affords, long before convolutions would. The only layers with weights are Linear, Conv2d, Embedding
and GroupNorm. None mixes examples, so the gradient of each example can be had.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.convolutions import Shape, group_norm

_FREQUENCIES = 8
_CONTEXT = 64
_MAX_WIDENING = 4
# Adam moves every weight equally fast. These gains speed up the class means, which start far from
# their targets, and slow down the layers that sum over all pixels.
_MEAN_GAIN, _PIXEL_GAIN = 10.0, 0.6
# Lets tanh reach black and white.
_OVERSHOOT = 1.05


class Denoiser(nn.Module):
    def __init__(
        self, shape: Shape, labels: int, *, hidden: int, width: int, levels: int, blocks: int
    ) -> None:
        super().__init__()
        self.time = nn.Linear(2 * _FREQUENCIES, _CONTEXT)
        self.label = nn.Embedding(labels, _CONTEXT)
        self.draft = _Draft(math.prod(shape), labels, hidden)
        widths = [width * min(2**level, _MAX_WIDENING) for level in range(levels)]
        self.unet = _Level(2 * shape[0], shape[0], widths, blocks)

    def forward(self, mixed: Tensor, times: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Noisy images (N, C, H, W), at times from 0 (all noise) to 1, to (clean, draft)."""
        angles = 2 * times[:, None] * torch.arange(1, _FREQUENCIES + 1, device=times.device)
        waves = torch.cat([angles.sin(), angles.cos()], 1)
        context = F.silu(self.time(waves) + self.label(labels))
        draft = self.draft(mixed.flatten(1), times, labels, context).view(mixed.shape)
        signal = times[:, None, None, None]
        unexplained = signal * (mixed - signal * draft)
        correction = self.unet(torch.cat([draft, unexplained], 1), context)
        return _OVERSHOOT * (draft + correction).tanh(), draft


class _Draft(nn.Module):
    def __init__(self, pixels: int, labels: int, hidden: int) -> None:
        super().__init__()
        self.mean = _zeroed(nn.Embedding(labels, pixels))
        self.gather = nn.Linear(pixels, hidden)
        nn.init.normal_(self.gather.weight, std=0.1 / math.sqrt(pixels))
        self.modulation = _zeroed(nn.Linear(_CONTEXT, 2 * hidden))
        self.mix = nn.Linear(hidden, hidden)
        self.spread = _zeroed(nn.Linear(hidden, pixels))

    def forward(self, mixed: Tensor, times: Tensor, labels: Tensor, context: Tensor) -> Tensor:
        mean = _MEAN_GAIN * self.mean(labels)
        scale, shift = self.modulation(context).chunk(2, dim=1)
        features = _PIXEL_GAIN * self.gather(mixed - times[:, None] * mean) * (1 + scale) + shift
        return mean + self.spread(_PIXEL_GAIN * (features + self.mix(F.silu(features))))


class _Level(nn.Module):
    """Halves the sides, works there and at every coarser level, and doubles them again."""

    def __init__(self, inputs: int, outputs: int, widths: list[int], blocks: int) -> None:
        super().__init__()
        width, *coarser = widths
        self.halve = nn.Conv2d(inputs, width, 4, stride=2, padding=1)
        self.before = nn.ModuleList(_Block(width) for _ in range(blocks // 2))
        self.coarser = _Level(width, width, coarser, blocks) if coarser else None
        self.after = nn.ModuleList(_Block(width) for _ in range(blocks - blocks // 2))
        self.quadruple = _zeroed(nn.Conv2d(width, 4 * outputs, 1))

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        rows, columns = maps.shape[2:]
        if rows % 2 or columns % 2:
            maps = F.pad(maps, (0, columns % 2, 0, rows % 2))
        maps = self.halve(maps)
        for block in self.before:
            maps = block(maps, context)
        if self.coarser is not None:
            maps = maps + self.coarser(maps, context)
        for block in self.after:
            maps = block(maps, context)
        return F.pixel_shuffle(self.quadruple(maps), 2)[..., :rows, :columns]


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = group_norm(channels)
        self.modulation = nn.Linear(_CONTEXT, 2 * channels)
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.modulation(context)[:, :, None, None].chunk(2, dim=1)
        return maps + self.convolution(F.relu(torch.addcmul(shift, self.norm(maps), 1 + scale)))


def _zeroed(layer: nn.Module) -> nn.Module:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
