"""Labelled images, held as one tensor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedgen.data.rows import Strata
from fedgen.errors import FedgenError


@dataclass(frozen=True)
class ImageSet:
    pixels: Tensor  # uint8, (N, C, H, W)
    labels: Tensor  # int64, (N,), indexing `classes`
    classes: tuple[int, ...] | tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> Self:
        rows = torch.from_numpy(indices)
        return replace(self, pixels=self.pixels[rows], labels=self.labels[rows])

    def strata(self, by: str | None, rng: np.random.Generator) -> Strata:
        if by is not None:
            raise FedgenError(f"partition.by={by}: images have no columns, and split by class.")
        return Strata(self.labels.numpy(), tuple(map(str, self.classes)))
