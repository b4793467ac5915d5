"""How far synthetic counts are from real ones, and how far a second real sample's would be.

A site may have hidden some real cells. Each error is then the least that the others prove.
"""

from typing import NamedTuple

import numpy as np

from fedgen.tables.scores.grid import Axis, ScoreGrid
from fedgen.tables.scores.histograms import Counts, cells_of
from fedgen.tables.scores.primitives import gap

# The 99th percentile of Kolmogorov's distribution.
_KOLMOGOROV = 1.63


class Gap(NamedTuple):
    """Shares of the rows."""

    error: float
    # What a second real sample, as large as the synthetic one, stays under 99 times in 100.
    chance: float

    @property
    def excess(self) -> float:
        return self.error - self.chance


def value_gap(axis: Axis, real: Counts, synthetic: Counts) -> Gap | None:
    """Among the filled cells: total variation for categories, and Kolmogorov-Smirnov otherwise."""
    filled = [cells_of(counts, "filled", axis) for counts in (real, synthetic)]
    if not all(is_filled.rows[0] for is_filled in filled):
        return None
    first, second = (shares(counts, "shape", axis) for counts in (real, synthetic))
    variance = sum(1 / is_filled.effective_people[0] for is_filled in filled)
    if axis.is_category:
        return Gap(*map(float, _total_variation(first, second, variance)))
    return Gap(float(gap(first, second, is_ordered=True)), _KOLMOGOROV * variance**0.5)


def empty_gap(axis: Axis, real: Counts, synthetic: Counts) -> Gap:
    """Between the shares of empty cells."""
    first, second = (cells_of(counts, "filled", axis).rows for counts in (real, synthetic))
    figures = _total_variation(
        first / first.sum(), second / second.sum(), _variance(real, synthetic)
    )
    return Gap(*map(float, figures))


def pair_gaps(grid: ScoreGrid, real: Counts, synthetic: Counts) -> list[Gap]:
    """Total variation between the tables of each of `grid.pairs`."""
    first, second = (
        counts["pairs"].reshape(-1, (grid.groups + 1) ** 2) / cells_of(counts, "all").rows
        for counts in (real, synthetic)
    )
    errors, chances = _total_variation(first, second, _variance(real, synthetic))
    return list(map(Gap, errors.tolist(), chances.tolist()))


def associations(counts: Counts) -> np.ndarray:
    """Cramér's V of each pair, less what chance gives. NaN where too many rows are hidden."""
    tables, everyone = counts["pairs"].astype(float), cells_of(counts, "all")
    visible = tables.sum(axis=(1, 2))
    tables /= np.maximum(visible, 1)[:, None, None]
    first, second = tables.sum(axis=2), tables.sum(axis=1)
    expected = first[:, :, None] * second[:, None, :]
    phi = ((tables - expected) ** 2 / np.where(expected, expected, 1)).sum(axis=(1, 2))
    free = np.array([(margin > 0).sum(axis=1) - 1 for margin in (first, second)])
    squares = (phi - free.prod(axis=0) / everyone.rows) / np.maximum(free.min(axis=0), 1)
    return np.where(visible < 0.9 * everyone.rows, np.nan, np.sqrt(squares.clip(0, 1)))


def shares(counts: Counts, part: str, axis: Axis) -> np.ndarray:
    """Of the column's filled cells."""
    return cells_of(counts, part, axis).rows / max(1, cells_of(counts, "filled", axis).rows[0])


def _variance(real: Counts, synthetic: Counts) -> float:
    return sum(1 / cells_of(counts, "all").effective_people[0] for counts in (real, synthetic))


def _total_variation(
    real: np.ndarray, synthetic: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis. By chance it has the mean of half-normal errors, and little spread."""
    both = (real + synthetic) / 2
    mean = np.sqrt(both * (1 - both) * variance / (2 * np.pi)).sum(axis=-1)
    return gap(real, synthetic, is_ordered=False), mean + variance**0.5
