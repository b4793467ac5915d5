"""A site's quantile sketch of a column: round cuts with at least `min_count` rows between them."""

from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from fedgen.config.settings import Section
from fedgen.tables.survey.bounds import rows_equal_to
from fedgen.text.rounding import roundest_between

_MAX_GROUPS = 128
# Cuts follow the share of rows, and to this extent the distance, so that tails are not one group.
WIDTH_WEIGHT = 0.2


class Sketch(Section):
    """`counts[i]` rows lie above `edges[i]` and up to `edges[i + 1]`. The lowest edge counts."""

    edges: list[float]
    counts: list[PositiveInt]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.edges) != len(self.counts) + 1 or self.edges != sorted(self.edges):
            raise ValueError("edges must be in order, and one more than counts")
        return self

    def knots(self, step: float) -> np.ndarray:
        """The edges, moved to halfway between the grid's points."""
        return np.array([self.edges[0] - step / 2, *(edge + step / 2 for edge in self.edges[1:])])


def sketch_of(
    numbers: np.ndarray, ends: tuple[float, float], step: float, min_count: int
) -> Sketch | None:
    """For sorted numbers within `ends`."""
    size = len(numbers)
    if size < min_count:
        return None
    distance = (numbers - numbers[0]) / (numbers[-1] - numbers[0] or 1)
    progress = (1 - WIDTH_WEIGHT) * np.linspace(0, 1, size) + WIDTH_WEIGHT * distance
    ranks = np.unique(np.searchsorted(progress, np.linspace(0, 1, _MAX_GROUPS + 1)[1:-1]))
    reach = max(1, min_count // 2)
    edges, below = [ends[0]], [0]
    for rank in ranks[(ranks >= min_count) & (ranks <= size - min_count)].tolist():
        if rank - below[-1] < min_count:
            continue
        first, last = float(numbers[rank - reach]), float(numbers[rank + reach - 1])
        if first == last and rows_equal_to(numbers, first) < min_count:
            continue
        cut = roundest_between(first, last, step)
        count = int(np.searchsorted(numbers, cut, side="right"))
        if below[-1] + min_count <= count <= size - min_count:
            edges.append(cut)
            below.append(count)
    return Sketch(edges=[*edges, ends[1]], counts=np.diff([*below, size]).tolist())
