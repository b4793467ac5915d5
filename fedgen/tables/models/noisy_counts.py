"""What can be read from noisy counts: a column's distribution, and groups of codes to count by."""

import numpy as np
from scipy.stats import norm

from fedgen.tables.columns import Column, NumberColumn

# A count of this many deviations of its noise is taken to be real.
_SURE = 2.0
# Gaps need more, since every column of a table is tested for them and most have none.
_SURE_GAPS = 3.3
# A number with up to this many codes may be a label, so each code is worth a group.
_FEW_CODES = 20
# In deviations of the noise, the fewest rows of a group, and of a cell of two numbers' groups.
_GROUP, _CELL = 4, 6


def denoised(
    column: Column, counts: np.ndarray, deviation: float, rows: float, *, is_given: bool = False
) -> np.ndarray:
    """Each code's share of the rows. The schema's counts say what is expected or cannot be.

    A given column has the counts of its source, but is also empty where a row has no such source.
    """
    expected, shares = np.array(column.counts, float), np.zeros(column.size)
    expected[column.missing] += is_given
    codes = np.flatnonzero(expected)
    values = codes[codes < column.missing]
    if isinstance(column, NumberColumn):
        shares[column.missing] = counts[-1] * (
            expected[-1] > 0 and counts[-1] > _SURE_GAPS * deviation
        )
        filled = max(rows - shares[-1], deviation)
        shares[values] = _top_down(counts[values], expected[values], filled, deviation)
    else:
        # A value that is listed can occur, but an empty cell only if the counts show it.
        is_sure = counts[codes] > _SURE_GAPS * deviation
        shares[codes] = is_sure * counts[codes]
        shares[values] = counts[values].clip(min=deviation / 4)
    return shares / shares.sum() if shares.any() else expected / expected.sum()


def _top_down(
    counts: np.ndarray, expected: np.ndarray, rows: float, deviation: float
) -> np.ndarray:
    """Shares `rows` out between the two halves of a range, and so on within each half.

    A half that shows no rows gets none. Clipping each bin at zero would fill a wide, empty tail.
    """
    if len(counts) == 1 or not rows:
        return np.full(len(counts), rows)
    half = len(counts) // 2
    lower = counts[:half].sum() + (rows - counts.sum()) * half / len(counts)
    error = deviation * (half * (len(counts) - half) / len(counts)) ** 0.5
    usual = rows * expected[:half].sum() / expected.sum()
    empty = 0 if lower < usual else rows
    if abs(lower - empty) < _SURE * error < abs(lower - usual):
        lower = empty
    else:  # Shrunk towards what is expected, by how much of the difference may be noise.
        trust = 1 - (error / max(abs(lower - usual), error)) ** 2
        lower = np.clip(usual + trust * (lower - usual), 0, rows)
    parts = (slice(half), lower), (slice(half, None), rows - lower)
    return np.concatenate([_top_down(counts[p], expected[p], part, deviation) for p, part in parts])


def groups_of(column: Column, counts: np.ndarray, deviation: float, most: int) -> np.ndarray:
    """A group for each code, such that a table of two columns' groups stands out from the noise."""
    least = _GROUP * deviation
    groups = np.zeros(column.size, np.int64)
    if not isinstance(column, NumberColumn):
        common = np.argsort(-counts, kind="stable")[: most - 1]
        common = common[counts[common] >= least]
        groups[common] = 1 + np.arange(len(common))
        return np.unique(groups, return_inverse=True)[1]
    values = counts[:-1]
    if np.count_nonzero(values) > _FEW_CODES:
        # A spike, as at zero, takes one group however many rows it has.
        spread = values.sum() - values.max()
        least = max(least, (_CELL * deviation * spread) ** 0.5, spread / (most - 2))
    held, left = 0.0, values.sum()
    for code, count in enumerate(values):
        is_full = held + count / 2 >= least and held >= least / 2 and left >= least / 2
        groups[code], held = (groups.max() + 1, count) if is_full else (groups.max(), held + count)
        left -= count
    groups = groups.clip(max=most - 2)
    groups[-1] = groups.max() + (counts[-1] > 0)
    return groups


def normal_scores(column: Column, groups: np.ndarray, shares: np.ndarray) -> np.ndarray | None:
    """Each group's mean, if the column were standard normal. That of empty cells is 0.

    None if the groups have no order. Two categories always have one.
    """
    filled = shares.copy()
    if isinstance(column, NumberColumn):
        filled[groups[:-1].max() + 1 :] = 0
    elif np.count_nonzero(shares) > 2:
        return None
    if np.count_nonzero(filled) < 2:
        return None
    filled /= filled.sum()
    edges = norm.ppf(np.r_[0, filled.cumsum()].clip(0, 1))
    return -np.diff(norm.pdf(edges)) / filled.clip(min=1e-4)
