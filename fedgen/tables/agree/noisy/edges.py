"""Bins that start on a public grid and close in on where the noisy counts are high.

Edges are counted in the column's steps. Bin i runs from edge i to just below edge i + 1.
"""

import numpy as np

_POWERS = 2.0 ** np.arange(63)
_YEARS = np.arange("1900", "2101", dtype="datetime64[Y]").astype("datetime64[s]").astype(float)
_MAX_PIECES = 32
_BINS = 50
# In deviations of the noise: a bin that surely has rows, and one beside it that may have.
_SURE, _LIKELY = 3.5, 1.0
_PER_PIECE = 3
# A bin that has rows wherever it lies, and each of two neighbours that do.
_SURE_ALONE, _SURE_IN_PAIR = 5.0, 3.2


def public_edges(kind: str, step: float, low: float | None, high: float | None) -> np.ndarray:
    """Years, or powers of two with a bin for zero alone. Declared bounds cut them short."""
    edges = (_YEARS / step).round() if kind == "date" else np.r_[-_POWERS[::-1], 0, _POWERS]
    first = edges[0] if low is None else np.ceil(low / step - 1e-9)
    last = edges[-1] if high is None else np.floor(high / step + 1e-9) + 1
    if low is not None and high is not None:
        return split(np.array([first, max(last, first + 1)]), np.array([_BINS]))
    return np.r_[first, edges[(edges > first) & (edges < last)], last]


def refined(edges: np.ndarray, counts: np.ndarray, deviation: float) -> np.ndarray | None:
    """Drop the empty ends, join empty neighbours, and split full bins. None if all is noise."""
    sure = np.flatnonzero(counts > _SURE * deviation)
    if not len(sure):
        return None
    is_used = counts > _LIKELY * deviation
    first, last = sure_bins(counts, deviation)
    while first > 0 and is_used[first - 1]:
        first -= 1
    while last + 1 < len(counts) and is_used[last + 1]:
        last += 1
    if edges[last + 1] - edges[first] <= _MAX_PIECES:  # A scale or a count: a bin for each value.
        return np.arange(edges[first], edges[last + 1] + 1)
    starts = [i for i in range(first, last + 1) if is_used[i] or is_used[i - 1]]
    rows_a_piece = max(_PER_PIECE * deviation, counts[sure].sum() / _BINS)
    least = np.where(counts[starts] > _SURE * deviation, 2, 1)
    pieces = (counts[starts] // rows_a_piece).clip(least, _MAX_PIECES)
    return split(edges[[*starts, last + 1]], pieces)


def sure_bins(counts: np.ndarray, deviation: float) -> tuple[int, int]:
    """The first and the last bin that surely has rows.

    Among a hundred empty bins, noise lifts one now and then. So a far bin must be surer.
    """
    sure = np.flatnonzero(counts > _SURE * deviation)
    core = sure[counts[sure] >= min(counts.max(), _SURE_ALONE * deviation)]
    near = sure[(sure >= core[0] - 3) & (sure <= core[-1] + 3)]
    return int(near[0]), int(near[-1])


def groups(edges: np.ndarray, counts: np.ndarray, deviation: float) -> np.ndarray:
    """The two edges of each bin that surely has rows, however far it lies from the others."""
    is_raised = np.pad(counts > _SURE_IN_PAIR * deviation, 1)
    is_paired = is_raised[1:-1] & (is_raised[:-2] | is_raised[2:])
    return np.c_[edges[:-1], edges[1:]][is_paired | (counts > _SURE_ALONE * deviation)]


def with_ends(edges: np.ndarray, first: float, last: float) -> np.ndarray:
    if last - first <= _MAX_PIECES:
        return np.arange(first, last + 1)
    return np.r_[first, edges[(edges > first) & (edges < last)], last]


def split(edges: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    spans = zip(edges, edges[1:], pieces, strict=False)
    return np.unique(np.concatenate([np.linspace(a, b, int(n) + 1).round() for a, b, n in spans]))
