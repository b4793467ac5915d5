"""Bins that start on a public grid and close in on where the noisy counts are high.

Bins are (N, 2): the first step that each holds, and the step after its last. Gaps may lie between.
"""

import numpy as np

from fedgen.tables.kinds import OrderedKind
from fedgen.tables.survey.bins import LIKELY
from fedgen.text.rounding import on_grid

# About how many bins a column gets where rows are plentiful.
_BINS = 64
# In deviations of the noise, a count that is no chance among a hundred empty bins.
SURE = 4.5
# The fewest pieces of a public bin, which tell where in it a column ends.
_PIECES = 4
_SHORT_SCALE = 16


def public_bins(
    kind: OrderedKind, step: float, low: float | None, high: float | None
) -> np.ndarray:
    """Returns the kind's public bins, cut short by declared bounds."""
    edges = kind.public_edges(step)
    first = edges[0] if low is None else np.ceil(low / step - 1e-9)
    last = edges[-1] if high is None else np.floor(high / step + 1e-9) + 1
    return _between(np.r_[first, edges[(edges > first) & (edges < last)], max(last, first + 1)])


def declared_bins(first: float, last: float, rows_over_noise: float) -> np.ndarray:
    """A bin for each step of a short range. Else even bins, and near zero narrower ones.

    Each bin's count brings its own noise, so few rows get few bins.
    """
    bins = int(np.clip(rows_over_noise, _SHORT_SCALE, _BINS))
    if last - first <= (2 * bins if bins == _BINS else bins):
        return _between(np.arange(first, last + 1))
    even = np.linspace(first, last, bins // 2 + 1).round()
    # Amounts crowd near zero, however high the largest is.
    small = (3 * (even[1] - even[0]) * 2 ** -np.arange(0, 12, _BINS / bins / 2)).round()
    near_zero = np.r_[-small, 0, 1, small]
    return _between(np.union1d(even, near_zero[(near_zero > first) & (near_zero < last)]))


def occupied(counts: np.ndarray, deviation: float) -> np.ndarray:
    """The public bins worth a closer look: those that stand out, and their raised neighbours."""
    scores = counts / deviation
    in_pairs = np.convolve(scores, [2**-0.5] * 2, "valid") > SURE
    is_kept = (scores > SURE) | ((scores > 1) & (np.r_[in_pairs, False] | np.r_[False, in_pairs]))
    while ((wider := _with_neighbours(is_kept)) & ~is_kept & (scores > 1)).any():
        is_kept |= wider & (scores > 1)
    return wider


def split(bins: np.ndarray, counts: np.ndarray, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns pieces that can stand out from this noise, and the bin that each came from."""
    widths = bins[:, 1] - bins[:, 0]
    rows_a_piece = max(LIKELY * deviation, counts[widths > 1].sum() / _BINS)
    pieces = (counts // rows_a_piece).clip(_PIECES, _BINS)
    # A scale or a count is worth a bin for each value.
    pieces = np.where(widths <= np.maximum(2 * pieces, _SHORT_SCALE), widths, pieces)
    parts = [
        _between(np.unique(np.linspace(first, last, int(count) + 1).round()))
        for (first, last), count in zip(bins, pieces, strict=True)
    ]
    return np.concatenate(parts), np.repeat(np.arange(len(bins)), [len(part) for part in parts])


def confirmed(
    counts: np.ndarray, deviation: float, parents: np.ndarray, earlier: np.ndarray, before: float
) -> np.ndarray:
    """The rows in each piece, or 0. `earlier` counts its parent, with the deviation `before`.

    Pieces that do not stand out alone stay if they do together, by both histograms. The
    first and the last must also be raised themselves, or a column would run past its real ends.
    """
    # Among the pieces of empty bins, one often stands out by chance, and far from any real value.
    least = np.where(earlier[parents] > LIKELY * before, LIKELY, SURE)
    rows = np.where(counts > least * deviation, counts, 0)
    for parent, in_parent in enumerate(earlier):
        faint = (parents == parent) & (rows == 0)
        if faint.any():
            clear = rows[(parents == parent) & ~faint]
            estimates = np.array([counts[faint].sum(), in_parent - clear.sum()])
            weights = 1 / (np.array([faint.sum(), len(clear)]) * deviation**2 + [0, before**2])
            if (together := np.average(estimates, weights=weights)) > LIKELY / weights.sum() ** 0.5:
                shares = counts[faint].clip(min=0) + deviation
                rows[faint] = together * shares / shares.sum()
    raised = np.flatnonzero((rows > 0) & (counts > deviation))
    within = np.zeros(len(rows), bool)
    within[raised.min(initial=len(rows)) : raised.max(initial=0) + 1] = True
    return rows * within


def value_ranges(bins: np.ndarray, step: float) -> list[tuple[float, float]]:
    """Returns each bin's lowest and highest value."""
    return [(low, high) for low, high in on_grid((bins - [0, 1]) * step, step).tolist()]


def _between(edges: np.ndarray) -> np.ndarray:
    return np.c_[edges[:-1], edges[1:]]


def _with_neighbours(is_kept: np.ndarray) -> np.ndarray:
    return is_kept | np.r_[is_kept[1:], False] | np.r_[False, is_kept[:-1]]
