"""Extends a numeric column past its bounds, by how its rows thin out before them.

A bound has `min_count` people at or beyond it. Where those few lie is never asked.
"""

from collections.abc import Collection

import numpy as np

from fedgen.tables.survey.sketch import Sketch
from fedgen.text.rounding import on_grid

# A column needs this many times `min_count` values. With fewer, its tails show too little.
_MIN_GROUPS = 200
# A tail is measured between the ranks k, 4k and 16k from its end (Pickands, 1975).
_RANK_RATIO = 4
# The outer of those two stretches against the inner: 1/4 for even rows, 1 for an exponential tail.
# Far above that lies a gap, and the rows past it are a group of their own.
_THINNING, _GAP = 0.5, 5
# The longest extension, as a share of the range.
_REACH = 1 / 3
# Amounts, shares and percentages end at these.
_NATURAL_ENDS = (0.0, 1.0, 100.0)


def has_tails(values: int, min_count: int) -> bool:
    return values >= _MIN_GROUPS * min_count


def with_tails(sketch: Sketch, stops: Collection[float], step: float, min_count: int) -> Sketch:
    """The rows at each end are spread further out, but not past any of `stops`."""
    edges, counts = np.array(sketch.edges), np.array(sketch.counts)
    if min_count == 1 or counts.sum() < 2 * _RANK_RATIO**2 * min_count:
        return sketch
    ends = np.array([*stops, *_NATURAL_ENDS])
    high = _upper_end(edges, counts, ends, step, min_count)
    low = -_upper_end(-edges[::-1], counts[::-1], -ends, step, min_count) + 0.0
    moved = min_count - 1
    if high > edges[-1] and counts[-1] > moved:
        edges, counts = np.r_[edges, high], np.r_[counts[:-1], counts[-1] - moved, moved]
    if low < edges[0] and counts[0] > moved:
        edges, counts = np.r_[low, edges], np.r_[moved, counts[0] - moved, counts[1:]]
    return Sketch(edges=edges.tolist(), counts=counts.tolist())


def _upper_end(
    edges: np.ndarray, counts: np.ndarray, stops: np.ndarray, step: float, min_count: int
) -> float:
    ranks = np.r_[min_count, counts[::-1].cumsum().clip(min=min_count + 1)]
    wanted = min_count * _RANK_RATIO ** np.arange(3)
    bound, middle, inner = np.interp(np.log(wanted), np.log(ranks), edges[::-1])
    outer_length, inner_length = bound - middle, middle - inner
    if not _THINNING * inner_length < outer_length < _GAP * inner_length:
        return float(bound)
    length = outer_length * outer_length / max(outer_length, inner_length)
    end = on_grid(np.array(bound + min(length, _REACH * np.ptp(edges))), step)
    return float(stops[stops >= bound].min(initial=end))
