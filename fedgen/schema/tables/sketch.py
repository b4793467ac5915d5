"""Where a site's numbers lie, told by round cuts with at least `min_count` rows between them."""

from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from fedgen.config.settings import Section
from fedgen.schema.tables.rounding import roundest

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

    def rows_below(self, points: np.ndarray, step: float) -> np.ndarray:
        return np.interp(points, self.knots(step), np.cumsum([0, *self.counts]))


def bounds_of(numbers: np.ndarray, step: float, min_count: int) -> tuple[float, float] | None:
    """For sorted numbers. At least `min_count` rows lie at or beyond each bound."""
    low, high = _low(numbers, step, min_count), _low(-numbers[::-1], step, min_count)
    if low is None or high is None:
        return None
    return min(low, -high) + 0.0, max(low, -high) + 0.0


def _low(numbers: np.ndarray, step: float, min_count: int) -> float | None:
    if len(numbers) < min_count:
        return None
    start = float(numbers[min_count - 1])
    if _holders(numbers, start) >= min_count:
        return start
    # Too few rows hold it, so a round number a few rows further in takes its place.
    above, last = int(np.searchsorted(numbers, start, side="right")), len(numbers) - min_count
    if above > last:
        return None
    return roundest(start, float(numbers[min(last, above + min_count // 2 - 1)]), step)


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
        if first == last and _holders(numbers, first) < min_count:
            continue
        cut = roundest(first, last, step)
        count = int(np.searchsorted(numbers, cut, side="right"))
        if below[-1] + min_count <= count <= size - min_count:
            edges.append(cut)
            below.append(count)
    return Sketch(edges=[*edges, ends[1]], counts=np.diff([*below, size]).tolist())


def _holders(numbers: np.ndarray, value: float) -> int:
    return int(np.searchsorted(numbers, value, side="right") - np.searchsorted(numbers, value))
