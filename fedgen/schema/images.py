"""The size, classes and preprocessing that all sites' images share."""

from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from fedgen.config.settings import DataSettings
from fedgen.data.images import ImageSet
from fedgen.errors import FedgenError
from fedgen.schema.base import Ask, Json, Schema
from fedgen.schema.examples import Examples


class ImageSchema(Schema):
    """Encoded images are uint8 (N, C, H, W). Each model scales them as it needs."""

    modality: str = "images"
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    classes: tuple[int, ...] | tuple[str, ...]
    binarize: bool

    @classmethod
    def answer(cls, question: Json, rows: ImageSet, data: DataSettings) -> Json:
        return {"shape": list(rows.pixels.shape[1:]), "classes": list(rows.classes)}

    @classmethod
    def agree(cls, ask: Ask, data: DataSettings) -> Self:
        answers = list(ask({}).values())
        classes = sorted({name for answer in answers for name in answer["classes"]})
        return cls(shape=answers[0]["shape"], classes=tuple(classes), binarize=data.binarize)

    @property
    def labels(self) -> tuple[int, ...] | tuple[str, ...]:
        return self.classes

    def encode(self, rows: ImageSet) -> Examples:
        ids = {name: number for number, name in enumerate(self.classes)}
        agreed_ids = torch.tensor([ids.get(name, -1) for name in rows.classes])
        return Examples.of(self._preprocess(rows.pixels), agreed_ids[rows.labels])

    def encode_inputs(self, inputs: Any) -> Tensor:
        images = np.asarray(inputs)
        channels, height, width = self.shape
        given = f"{images.dtype} of shape {images.shape}"
        images = images[..., None] if images.ndim == 3 else images
        if images.dtype != np.uint8 or images.shape[1:] != (height, width, channels):
            raise FedgenError(
                f"Expected uint8 images of shape (N, {height}, {width}, {channels}), got {given}."
            )
        return self._preprocess(torch.from_numpy(images.transpose(0, 3, 1, 2).copy()))

    def check_serves(self, agreed: Self) -> None:
        for field in ("shape", "classes", "binarize"):
            if getattr(self, field) != getattr(agreed, field):
                raise FedgenError(
                    f"The loaded model has {field}={getattr(self, field)}, "
                    f"but this run's data have {field}={getattr(agreed, field)}."
                )

    def from_intensities(self, intensities: Tensor) -> Tensor:
        """Encode a generator's output, (N, C * H * W) or (N, C, H, W) in [0, 1]."""
        pixels = intensities.clamp(0, 1).mul(255).round().to(torch.uint8)
        return self._preprocess(pixels.reshape(-1, *self.shape))

    def _preprocess(self, pixels: Tensor) -> Tensor:
        return (pixels > 127).to(torch.uint8) * 255 if self.binarize else pixels


SCHEMA = ImageSchema
