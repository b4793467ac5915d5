"""What the partitioners and the federation need from raw data of any modality."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np


@dataclass(frozen=True)
class Strata:
    """Rows grouped by a label or a column: `codes[i]` indexes `names`, which are sorted."""

    codes: np.ndarray
    names: tuple[str, ...]


class Rows(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray) -> Self: ...

    def strata(self, by: str | None, rng: np.random.Generator) -> Strata:
        """Group by the column `by`, or else by the label or a column drawn with `rng`."""
        ...


def size_of(rows: Rows) -> int:
    """The rows that are trained on. Where each of `len(rows)` is a person, they are more."""
    return getattr(rows, "row_count", len(rows))
