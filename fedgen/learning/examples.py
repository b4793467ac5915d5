"""Encoded rows, ready for a model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    features: Tensor
    labels: Tensor

    @property
    def has_images(self) -> bool:
        return self.features.ndim == 4


@dataclass(frozen=True)
class Examples:
    """`features[rows]` with `labels`. Subsets share `features`, which may be mapped from disk.

    Data without a target has the label 0 throughout. An unknown label is -1.
    """

    features: Tensor
    labels: Tensor
    rows: Tensor
    # The places of the features that the site does not record. They hold stand-ins.
    unknown: tuple[int, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, features: Tensor, labels: Tensor) -> "Examples":
        return cls(features, labels, torch.arange(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, selection: Tensor) -> "Examples":
        labels, rows = self.labels[selection], self.rows[selection]
        return Examples(self.features, labels, rows, unknown=self.unknown)

    def labelled(self) -> "Examples":
        return self.subset(self.labels >= 0)

    def batch(self, indices: Tensor, device: torch.device) -> Batch:
        features, labels = self.features[self.rows[indices]], self.labels[indices]
        return Batch(_sent_to(device, features), _sent_to(device, labels))

    def in_order(self, device: torch.device, size: int = 256) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            yield self.batch(torch.arange(start, min(start + size, len(self))), device)


def _sent_to(device: torch.device, tensor: Tensor) -> Tensor:
    """From pinned memory a copy waits in the GPU's queue, while the CPU goes on."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
