"""ResNet-18 (He et al., 2016), with batch norm or the group norm that federated studies prefer."""

from functools import partial
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18

from fedgen.config.settings import Section
from fedgen.images.schema import ImageSchema
from fedgen.learning.classifier import Classifier
from fedgen.learning.model import centred

# Up to this side, the first layers keep the full resolution, as is usual for CIFAR.
_SMALL_SIDE = 64
# As in Hsieh et al. (2020) and Reddi et al. (2021).
_GROUPS = 2


class BatchNorm(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        if input[:, 0].numel() > 1:
            return super().forward(input)
        # One value a channel has no variance, so the running statistics stand in.
        return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)


class ResNet18(Classifier):
    modalities = ("images",)

    class Options(Section):
        norm: Literal["batch", "group"]

    def __init__(self, schema: ImageSchema, options: Options) -> None:
        super().__init__(schema, options)
        channels, *sides = schema.shape
        norm = BatchNorm if options.norm == "batch" else partial(nn.GroupNorm, _GROUPS)
        self.body = resnet18(norm_layer=norm)
        if max(sides) <= _SMALL_SIDE:
            self.body.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
            self.body.maxpool = nn.Identity()
        else:
            self.body.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
        self.head = nn.Linear(self.body.fc.in_features, len(schema.classes))
        self.body.fc = nn.Identity()

    def embed(self, features: Tensor) -> Tensor:
        return self.body(centred(features))


MODEL = ResNet18
