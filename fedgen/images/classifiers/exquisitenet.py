"""ExquisiteNetV1 (Zhou and Su, 2021).

Feature maps are (N, H, W, C), so that a 1x1 convolution is one matrix product.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.images.schema import ImageSchema
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import centred

_WIDTHS = (12, 50, 100, 200, 350)
_FEATURES = 640
# On a 2x2 map, the cell of a 3x3 kernel that joins each output pixel (row) to each input pixel.
_TAPS_2X2 = torch.tensor([[4, 5, 7, 8], [3, 4, 6, 7], [1, 2, 4, 5], [0, 1, 3, 4]])


class Pointwise(nn.Module):
    """A 1x1 convolution without bias, then batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        values, norm = self.linear(maps.flatten(0, 2)), self.norm
        if len(values) > 1:
            values = norm(values)
        else:  # One value a channel has no variance, so the running statistics stand in.
            values = F.batch_norm(
                values, norm.running_mean, norm.running_var, norm.weight, norm.bias
            )
        return values.unflatten(0, maps.shape[:3])


class Branch(nn.Module):
    """Pointwise, ReLU, 3x3 depthwise, hard-swish, squeeze-and-excitation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pointwise = Pointwise(width, width)
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.squeeze = nn.Linear(width, width // 3, bias=False)
        self.excite = nn.Linear(width // 3, width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        maps = F.hardswish(self._depthwise(self.pointwise(maps).relu()))
        gate = self.excite(self.squeeze(maps.mean((1, 2))).relu()).sigmoid()
        return maps * gate[:, None, None]

    def _depthwise(self, maps: Tensor) -> Tensor:
        kernel, bias = self.depthwise.weight, self.depthwise.bias
        assert bias is not None
        if maps.shape[1:3] == (1, 1):  # All but the kernel's centre falls on padding.
            return torch.addcmul(bias, maps, kernel[:, 0, 1, 1])
        if maps.shape[1:3] == (2, 2):  # The CPU kernel's backward pass is 30 times slower here.
            taps = kernel.flatten(1).T[_TAPS_2X2]
            return ((maps.flatten(1, 2)[:, None] * taps).sum(2) + bias).view(maps.shape)
        return self.depthwise(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Stage(nn.Module):
    """An ME block, then a DFSEB block."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.widen = Pointwise(inputs, width)
        self.first = Branch(width)
        self.second = Branch(width)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = F.max_pool2d(maps.permute(0, 3, 1, 2), 2, ceil_mode=True).permute(0, 2, 3, 1)
        maps = self.widen(pooled)
        return self.second(self.first(maps) + maps) + maps


class ExquisiteNet(Classifier):
    modalities = ("images",)

    def __init__(self, schema: ImageSchema, options: Section) -> None:
        super().__init__(schema, options)
        self.stages = nn.Sequential(*map(Stage, (schema.shape[0], *_WIDTHS), _WIDTHS))
        self.expand = nn.Linear(_WIDTHS[-1], _FEATURES)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(_FEATURES, len(schema.classes))

    def embed(self, features: Tensor) -> Tensor:
        maps = self.stages(centred(features).permute(0, 2, 3, 1))
        return self.dropout(F.hardswish(self.expand(maps)).mean((1, 2)))


MODEL = ExquisiteNet
