"""A numeric column's bins, from the sites' frequent values and their sketches of the rest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fedgen.tables.survey.sketch import WIDTH_WEIGHT, Sketch
from fedgen.text.rounding import on_grid

# A spike is a single value with a bin of its own.
_MAX_SPIKES = 200
# Of more frequent values than that, only those with this share of the rows may be spikes.
COMMON_SHARE = 0.005
# Special codes, such as -1 or 999, lie at the ends. So this many values there are always spikes.
_OUTER_SPIKES = 3
# The most frequent numbers of one column that a site names, unless they may be codes.
MAX_NUMBERS = 1000
_MAX_RANGES = 80
_MIN_RANGES = 4
_ROWS_PER_RANGE = 20
# In deviations of the noise, a count that is no chance in a bin where rows are expected.
LIKELY = 2.5
# The fewest rows in an outermost bin, so that it singles out no one and samples reach its end.
_TAIL_ROWS, _TAIL_SHARE = 30, 0.002
# Shares of the rows apart from the most frequent value, which may be a spike at zero.
_DISCRETE_SHARE = 0.7
_SPIKE_SHARE = 0.02
_MIN_BIN_SHARE = 0.001
# A less common value is still a spike if it has this many times the rows of an even spread.
_STANDS_OUT = 20


class Bin(NamedTuple):
    low: float
    high: float
    rows: float


def choose_spikes(
    frequent: Mapping[float, float], filled: int, points: float
) -> dict[float, float]:
    """The values that get a bin of their own. The column's range has `points` possible values."""
    ordered = sorted(frequent)
    outermost = {*ordered[:_OUTER_SPIKES], *ordered[-_OUTER_SPIKES:]}
    commonest = sorted(frequent, key=lambda value: (-frequent[value], value))
    if len(commonest) > _MAX_SPIKES:
        commonest = [value for value in commonest if frequent[value] >= COMMON_SHARE * filled]
    counts = [frequent[value] for value in commonest]
    others = filled - max(counts, default=0)
    least = max(2, others * np.clip(_STANDS_OUT / points, 2 * _MIN_BIN_SHARE, _SPIKE_SHARE))
    if sum(counts[1:]) >= _DISCRETE_SHARE * others:
        least = 0
    spikes = outermost.union(value for value in commonest if frequent[value] >= least)
    return {value: frequent[value] for value in sorted(spikes)}


def make_bins(
    spikes: Mapping[float, float],
    sketches: Sequence[Sketch],
    bounds: tuple[float, float],
    step: float,
    noise: float = 0.0,
    holes: Sequence[tuple[float, float]] = (),
) -> list[Bin]:
    """Returns the spikes, and ranges between them wherever enough rows lie.

    A range has enough rows to stand out from this `noise` in its count, and none is in the `holes`.
    """
    bins = [Bin(value, value, rows) for value, rows in spikes.items()]
    if not sketches:
        return bins
    points, below = _rows_below(sketches, np.array(list(spikes)), step)
    total = sum(sum(sketch.counts) for sketch in sketches)
    # Each noisy sketch is a range that has stood out already.
    fewest = max(_MIN_RANGES, 2 * len(sketches) if noise else 0)
    ranges = np.clip(total // max(_ROWS_PER_RANGE, LIKELY * noise), fewest, _MAX_RANGES)
    distance = (points - points[0]) / (points[-1] - points[0] or 1)
    progress = ranges * ((1 - WIDTH_WEIGHT) * below / total + WIDTH_WEIGHT * distance)
    others = total + sum(spikes.values()) - max(spikes.values(), default=0)

    least_rows = max(0.5, _MIN_BIN_SHARE * others)
    # The sketches leave the spikes out, so no range stretches from the measurements to a code.
    lowest, highest = min(s.edges[0] for s in sketches), max(s.edges[-1] for s in sketches)
    for gap in gaps(sorted([*((value, value) for value in spikes), *holes]), bounds, step):
        low, high = max(gap[0], lowest), min(gap[1], highest)
        ends = [low - step / 2, high + step / 2]
        if low > high or np.ptp(np.interp(ends, points, below)) < least_rows:
            continue
        first, last = np.interp(ends, points, progress)
        levels = np.linspace(first, last, max(1, round(last - first)) + 1)[1:-1]
        beyond = np.interp(levels, progress, np.minimum(below, total - below))
        levels = levels[beyond >= min(_TAIL_ROWS, total * _TAIL_SHARE)]
        cuts = on_grid(np.interp(levels, progress, points) + step / 2, step)
        lows = np.unique([low, *cuts[(cuts > low) & (cuts <= high)]])
        highs = np.append(_beside(lows[1:], -1, step), high)
        rows = np.diff(np.interp([*(lows - step / 2), ends[1]], points, below))
        # An estimate of 0 would bar the bin for good, so that is left for training to find.
        bins += map(Bin, lows.tolist(), highs.tolist(), rows.clip(min=0.5).tolist())
    return sorted(bins) or [Bin(*bounds, total)]


def _rows_below(
    sketches: Sequence[Sketch], spikes: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns points along the column, and the sketched rows below each.

    No sketched row lies on a spike, so a group's rows are spread over its other values alone.
    """
    knots = [sketch.knots(step) for sketch in sketches]
    points = np.concatenate(knots)
    inside = spikes[(spikes > points.min()) & (spikes < points.max())] if step else spikes[:0]
    points = np.unique(np.r_[points, inside - step / 2, inside + step / 2])

    def without_spikes(places: np.ndarray) -> np.ndarray:
        return places - step * np.searchsorted(inside, places)

    below = [
        np.interp(without_spikes(points), without_spikes(edges), np.cumsum([0, *sketch.counts]))
        for sketch, edges in zip(sketches, knots, strict=True)
    ]
    return points, np.sum(below, axis=0)


def gaps(
    taken: Sequence[tuple[float, float]], bounds: tuple[float, float], step: float
) -> list[tuple[float, float]]:
    """Returns the ranges within `bounds` that the sorted ranges `taken` leave."""
    starts, ends = np.array(taken).reshape(-1, 2).T
    lows = [bounds[0], *_beside(ends, 1, step).tolist()]
    highs = [*_beside(starts, -1, step).tolist(), bounds[1]]
    return [(low, high) for low, high in zip(lows, highs, strict=True) if low <= high]


def _beside(values: np.ndarray, direction: int, step: float) -> np.ndarray:
    """The next value up or down that the column can hold."""
    nearest = np.nextafter(values, direction * np.inf)
    moved = on_grid(values + direction * step, step)
    return np.where(moved == values, nearest, moved)
