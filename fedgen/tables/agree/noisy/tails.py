"""Where a numeric column ends, from noisy counts of its outermost rows. Units are steps."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, softmax
from scipy.stats import genpareto

# A tail starts where this share of the rows, or this many deviations of noise, lie further out.
_TAIL_SHARE, _TAIL_DEVIATIONS = 0.02, 3
# A scale of up to this many steps has a cell for each value. Other cells widen as they go out.
_SHORT_SCALE = 128
_CELLS, _FIRST_CELLS_IN_BODY, _WIDENING = 56, 40, 1.07
# Log-odds against a column going on by a cell of several steps, to zero, and past zero.
_WIDE_CELL, _TO_ZERO, _PAST_ZERO = 0.3, 3.0, 6.0
# Log-odds for going on to 1, where counts and scales start.
_TO_ONE = 1.5
# Log-odds against going on by a cell that has less than an eighth of a full one before it.
# A cell is full at eight deviations.
_PAST_A_CLIFF, _CLIFF, _FULL = 3.0, 8, 8
# A value that rises above the one before it, as "90 or older" does, is a likely end. Its
# deviations, from the first of these up to the second, count as log-odds for that.
_LEAST_HEAP, _SUREST_HEAP = 3.0, 5.0
# A tail ends, and does not fade into the noise, if its last cell has this many deviations.
_ABRUPT = 4
# Generalised Pareto shapes: below 0 a tail is bounded, and above 0 it is a power law. The prior
# leans to the heavy side, since amounts do, and a range that is too short bars real values.
_SHAPES = np.linspace(-0.45, 0.65, 12)[:, None]
_USUAL_SHAPE, _SHAPE_DEVIATION = 0.1, 0.1
# The share by which a real cell may stray from any smooth curve.
_MISFIT = 0.1


class Tail(NamedTuple):
    """`edges` run outward from the body of the column, so those of the lower tail descend."""

    edges: np.ndarray
    outward: int
    rows: float  # about how many it has
    beside: float  # and how many a cell just inside the body would have

    def end(self, counts: np.ndarray, deviation: float) -> float:
        """The likeliest edge with rows before it and none after it."""
        before = np.r_[self.beside, counts][:-1]
        gains = self.gains(counts, deviation)
        gains[(self.edges[:-1] == 2) & (self.edges[1:] == 1)] += _TO_ONE
        gains[(before > _FULL * deviation) & (counts < before / _CLIFF)] -= _PAST_A_CLIFF
        is_one_value = np.abs(np.diff(self.edges)) == 1
        is_heap = is_one_value & (counts > np.maximum(_LEAST_HEAP * deviation, 2 * before))
        heaps = is_heap * np.minimum(counts / deviation, _SUREST_HEAP)
        used = int(np.r_[0, gains.cumsum() + heaps].argmax())
        # On a short scale, a guess beyond the last sure value may well be an impossible one.
        if used < 2 or is_one_value[used - 1] or counts[used - 1] >= _ABRUPT * deviation:
            return float(self.edges[used])
        first, seen, stop = self.outward * self.edges[[0, used, -1]]
        before_zero = -1 if self.outward < 0 else 0
        if seen <= before_zero:
            stop = min(stop, before_zero)
        last_row = first + _last_row(np.abs(self.edges - self.edges[0]), counts, deviation)
        return float(self.outward * np.clip(round(last_row), seen, stop))

    def gains(self, counts: np.ndarray, deviation: float) -> np.ndarray:
        """For each cell, the log-odds that the column goes on into it."""
        widths, starts = np.abs(np.diff(self.edges)), self.edges[:-1]
        doubts = np.where(widths > 1, _WIDE_CELL, 0)
        # The value 0 lies between the edges 0 and 1.
        doubts[starts == (self.outward < 0)] += _TO_ZERO
        doubts[starts == (self.outward > 0)] += _PAST_ZERO
        expected = np.r_[self.rows / 2, counts][:-1] / 2
        return _log_odds_of_rows(counts / deviation, expected / deviation) - doubts


def tails_of(
    edges: np.ndarray,
    counts: np.ndarray,
    deviation: float,
    limits: tuple[float, float],
    body: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[Tail, Tail]:
    """The lower and the upper tail of a noisy histogram. No cell passes `limits`.

    Both start within `body`, since the noise of many empty bins can pass for a tail's rows.
    """
    total = counts.sum()
    most = min(max(_TAIL_SHARE * total, _TAIL_DEVIATIONS * deviation), total / 4)
    low = math.floor(max(body[0], _passing(edges, counts, most)))
    high = max(low + 1, math.ceil(min(body[1], _passing(edges[::-1], counts[::-1], most))))
    widths = np.ones(_CELLS)
    if high - low > _SHORT_SCALE:
        widths = (high - low) / _FIRST_CELLS_IN_BODY * _WIDENING ** np.arange(_CELLS)
    offsets = np.r_[0, widths.cumsum().round()]
    lower, upper = (_with_zero(edges.clip(*limits)) for edges in (low - offsets, high + offsets))
    inside = [[low, low + widths[0]], [high - widths[0], high]]
    beside = np.diff(np.interp(inside, edges, np.r_[0, counts.cumsum()])).ravel()
    return Tail(lower[::-1], -1, most, beside[0]), Tail(upper, 1, most, beside[1])


def ends_of(tails: tuple[Tail, Tail], counts: np.ndarray, deviation: float) -> tuple[float, float]:
    """`counts` are those of both tails' cells, in ascending order."""
    lower, upper = tails
    below, above = np.split(counts, [len(lower.edges) - 1])
    return lower.end(below[::-1], deviation), upper.end(above, deviation)


def _passing(edges: np.ndarray, counts: np.ndarray, rows: float) -> float:
    """Where the running count first passes `rows`."""
    running = np.r_[0, counts.cumsum()]
    after = max(1, int((running > rows).argmax()))
    return float(np.interp(rows, running[after - 1 : after + 1], edges[after - 1 : after + 1]))


def _with_zero(edges: np.ndarray) -> np.ndarray:
    """Sorted, and with a cell for zero alone, since a column often ends at it or just short."""
    return np.union1d(edges, [cut for cut in (0, 1) if edges.min() < cut < edges.max()])


def _log_odds_of_rows(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """That each cell has an exponentially distributed number of rows, and not none.

    In deviations of the noise. A faint count just after a full cell is thus taken for noise.
    """
    rate = 1 / expected.clip(min=1)
    return (
        log_ndtr(counts - rate) + (counts - rate) ** 2 / 2 + np.log(rate * math.sqrt(2 * math.pi))
    )


def _last_row(distances: np.ndarray, counts: np.ndarray, deviation: float) -> float:
    """How far out the last row lies, under generalised Pareto tails (Pickands, 1975).

    Each pair of a shape and a scale counts by how well it fits the cells between `distances`.
    """
    scales = np.geomspace(distances[1] / 2, distances[-1] / 2, 80)
    shares = -np.diff(genpareto.sf(distances, _SHAPES[..., None], scale=scales[:, None]))
    variances = deviation**2 + counts.clip(min=0) + (_MISFIT * counts) ** 2
    rows = ((shares * counts / variances).sum(-1) / (shares**2 / variances).sum(-1)).clip(min=2)
    misfits = ((counts - rows[..., None] * shares) ** 2 / variances).sum(-1)
    weights = softmax(-(misfits + ((_SHAPES - _USUAL_SHAPE) / _SHAPE_DEVIATION) ** 2) / 2)
    medians = genpareto.isf(math.log(2) / rows, _SHAPES, scale=scales)
    return math.exp((weights * np.log(medians)).sum())
