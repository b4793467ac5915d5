"""Equal parts at random, in which each client's images have their own rotation and noise."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, rotate

from fedgen.compute import derive_seed
from fedgen.data.partitioners.iid import IID
from fedgen.data.rows import Rows, Strata
from fedgen.images.read.pictures import Shape, binarized

_CHUNK = 1024


class Features(IID):
    alters_rows = True

    def alter(self, rows: Rows, owners: np.ndarray, seed: int) -> Rows:
        levels = owners / max(1, self.clients - 1)
        seeds = derive_seed(seed, "features") // 2 + np.arange(len(rows))
        return AlteredImages(
            rows, levels * self.settings.rotation, levels * self.settings.noise, seeds
        )


@dataclass(frozen=True)
class AlteredImages:
    """Each image has its own seed, so it looks the same in every subset."""

    images: Any
    angles: np.ndarray
    deviations: np.ndarray
    seeds: np.ndarray

    @property
    def labels(self) -> Tensor:
        return self.images.labels

    @property
    def classes(self) -> tuple[int, ...] | tuple[str, ...]:
        return self.images.classes

    def __len__(self) -> int:
        return len(self.images)

    def take(self, indices: np.ndarray) -> Self:
        each = {name: getattr(self, name)[indices] for name in ("angles", "deviations", "seeds")}
        return replace(self, images=self.images.take(indices), **each)

    def strata(self, by: str | None, rng: np.random.Generator) -> Strata:
        return self.images.strata(by, rng)

    def shapes(self) -> Tensor:
        return self.images.shapes()

    def fitted(self, shape: Shape, binarize: bool) -> tuple[Tensor, Tensor]:
        stored, rows = self.images.fitted(shape, False)
        pixels = self._altered(stored[rows])
        return binarized(pixels) if binarize else pixels, torch.arange(len(pixels))

    def stretched(self, shape: Shape) -> Tensor:
        return self._altered(self.images.stretched(shape).clone())

    def keys(self) -> list[bytes]:
        each = (self.angles.tolist(), self.deviations.tolist(), self.seeds.tolist())
        described = zip(self.images.keys(), *each, strict=True)
        return [hashlib.sha256(repr(image).encode()).digest() for image in described]

    def _altered(self, pixels: Tensor) -> Tensor:
        """In place."""
        for angle in np.unique(self.angles[self.angles > 0]):
            for chunk in torch.from_numpy(np.flatnonzero(self.angles == angle)).split(_CHUNK):
                pixels[chunk] = rotate(pixels[chunk], float(angle), InterpolationMode.BILINEAR)
        for row in np.flatnonzero(self.deviations):
            noise = np.random.default_rng(self.seeds[row]).normal(size=pixels.shape[1:])
            noisy = pixels[row] + torch.from_numpy(255 * self.deviations[row] * noise)
            pixels[row] = noisy.round().clamp(0, 255)
        return pixels


PARTITIONER = Features
