"""Where a numeric column ends, from noisy counts of its outermost rows. Units are steps."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

# A tail starts where this share of the rows, or this many deviations of noise, lie further out.
_TAIL_SHARE, _TAIL_DEVIATIONS = 0.02, 3
# A scale of up to this many steps has a cell for each value. Other cells widen as they go out.
_SHORT_SCALE = 128
_CELLS, _FIRST_CELLS_IN_BODY, _WIDENING = 56, 40, 1.07
# Log-odds against a column going on by a cell of several steps, to zero, and past zero.
_WIDE_CELL, _TO_ZERO, _PAST_ZERO = 0.3, 3.0, 6.0
# A tail ends, and does not fade into the noise, if its last cell has this many deviations and
# this share of its mean cell.
_ABRUPT, _STILL_FULL = 4, 0.7


class Tail(NamedTuple):
    """`edges` run outward from the body of the column, so those of the lower tail descend."""

    edges: np.ndarray
    outward: int
    rows: float  # about how many it has

    def end(self, counts: np.ndarray, deviation: float) -> float:
        """The likeliest edge with rows before it and none after it."""
        expected = np.r_[self.rows / 2, counts[:-1]][: len(counts)] / 2
        gains = _log_odds_of_rows(counts / deviation, expected / deviation) - self._doubts()
        used = int(np.r_[0, gains.cumsum()].argmax())
        if used < 2 or abs(self.edges[used] - self.edges[used - 1]) == 1:
            return float(self.edges[used])
        is_abrupt = counts[used - 1] >= max(_ABRUPT * deviation, counts[:used].mean() * _STILL_FULL)
        if is_abrupt or self.edges[0] * self.outward <= 0:
            return float(self.edges[used])
        reach = max(self.outward * self.edges[used], self._last_row(counts[:used].clip(min=0)))
        return self.outward * min(round(reach), self.outward * self.edges[-1])

    def _doubts(self) -> np.ndarray:
        widths, starts = np.abs(np.diff(self.edges)), self.edges[:-1]
        doubts = np.where(widths > 1, _WIDE_CELL, 0)
        # The value 0 lies between the edges 0 and 1.
        doubts[starts == (self.outward < 0)] += _TO_ZERO
        doubts[starts == (self.outward > 0)] += _PAST_ZERO
        return doubts

    def _last_row(self, counts: np.ndarray) -> float:
        """How far out one row is still expected, if the tail goes on as a power (Hill, 1975)."""
        edges = self.outward * self.edges[: len(counts) + 1] + 1
        middles = np.sqrt(edges[:-1] * edges[1:])
        slope = np.average(np.log(middles / edges[0]), weights=counts)
        return math.exp(min(math.log(edges[0]) + slope * math.log(counts.sum()), 100))


def tails_of(
    edges: np.ndarray, counts: np.ndarray, deviation: float, limits: tuple[float, float]
) -> tuple[Tail, Tail]:
    """The lower and the upper tail of a noisy histogram. No cell passes `limits`."""
    total = counts.sum()
    most = min(max(_TAIL_SHARE * total, _TAIL_DEVIATIONS * deviation), total / 4)
    low = math.floor(_passing(edges, counts, most))
    high = max(low + 1, math.ceil(_passing(edges[::-1], counts[::-1], most)))
    widths = np.ones(_CELLS)
    if high - low > _SHORT_SCALE:
        widths = (high - low) / _FIRST_CELLS_IN_BODY * _WIDENING ** np.arange(_CELLS)
    offsets = np.r_[0, widths.cumsum().round()]
    lower, upper = (_with_zero(edges.clip(*limits)) for edges in (low - offsets, high + offsets))
    return Tail(lower[::-1], -1, most), Tail(upper, 1, most)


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
