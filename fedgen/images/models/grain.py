"""The finest detail of a class's images, which neither a decoder nor a few directions hold.

It is noise with the spectrum of what they leave out. As in a photograph, it is strong where the
image is busy and absent where it is flat.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.convolutions import Shape
from fedgen.tensors import Tensors

# Above 1, since the smooth image understates how unevenly the detail is spread.
_CONTRAST = 1.5
_AXES = (1, 2, 3)


class Grain(nn.Module):
    """Images and what they lack are (N, C * H * W)."""

    amplitudes: Tensor  # of each frequency, at a busyness of 1

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("amplitudes", torch.zeros(shape))

    def zero_sums(self) -> Tensors:
        return {"spectrum": torch.zeros(self.shape), "busyness": torch.zeros(())}

    def sums(self, smooth: Tensor, lacking: Tensor) -> Tensors:
        waves = torch.fft.fftn(lacking.view(-1, *self.shape), dim=_AXES, norm="ortho")
        return {
            "spectrum": waves.abs().square().sum(0),
            "busyness": self._busyness(smooth).mean(_AXES).sum(),
        }

    def refit(self, totals: Tensors) -> None:
        if totals["busyness"] > 0:
            self.amplitudes = (totals["spectrum"].clamp(min=0) / totals["busyness"]).sqrt()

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
