"""The two ends that a site tells of a numeric column. No outlier moves them."""

import math

import numpy as np

from fedgen.schema.tables.rounding import on_grid, roundest

# A tail's spread is the distance over which it thins from this many times `min_count` rows to
# `min_count`. An exponential tail ends within three more spreads in 996 of 1,000 samples.
_THINNING = 10
_FENCE_IN_SPREADS = 3
# Of `min_count` rows. Among fewer, the row at the end is too easily known.
_MIN_GROUPS = 200
# A tail's end is told in round units of up to this share of its spread, and of several steps.
_UNIT_IN_SPREADS = 0.2
_MIN_UNIT_IN_STEPS = 5


def bounds_of(
    numbers: np.ndarray, step: float, min_count: int, *, with_tails: bool = False
) -> tuple[float, float] | None:
    """For sorted numbers. At least `min_count` rows lie at or beyond each bound.

    `with_tails` moves a bound out to a round number just short of its last ordinary value.
    """
    mirrored = -numbers[::-1]
    low, high = _low(numbers, step, min_count), _low(mirrored, step, min_count)
    if low is None or high is None:
        return None
    if with_tails:
        low = min(low, _end_of_tail(numbers, step, min_count))
        high = min(high, _end_of_tail(mirrored, step, min_count))
    return min(low, -high) + 0.0, max(low, -high) + 0.0


def holders(numbers: np.ndarray, value: float) -> int:
    return int(np.searchsorted(numbers, value, side="right") - np.searchsorted(numbers, value))


def _low(numbers: np.ndarray, step: float, min_count: int) -> float | None:
    if len(numbers) < min_count:
        return None
    start = float(numbers[min_count - 1])
    if holders(numbers, start) >= min_count:
        return start
    # Too few rows hold it, so a round number a few rows further in takes its place.
    above, last = int(np.searchsorted(numbers, start, side="right")), len(numbers) - min_count
    if above > last:
        return None
    return roundest(start, float(numbers[min(last, above + min_count // 2 - 1)]), step)


def _end_of_tail(numbers: np.ndarray, step: float, min_count: int) -> float:
    """Of the lower tail. Infinite where it has too few rows or steps to hide a value among."""
    if len(numbers) < _MIN_GROUPS * min_count:
        return math.inf
    start = numbers[min_count - 1]
    spread = numbers[_THINNING * min_count - 1] - start
    if not spread or (unit := _round_unit(_UNIT_IN_SPREADS * spread)) < _MIN_UNIT_IN_STEPS * step:
        return math.inf
    last = numbers[np.searchsorted(numbers, start - _FENCE_IN_SPREADS * spread)]
    end = np.array((math.floor(last / unit + 1e-9) + 1) * unit)
    return float(on_grid(on_grid(end, unit), step))


def _round_unit(most: float) -> float:
    exponent = math.floor(math.log10(most))
    return max(unit for digit in (0.5, 1, 2, 5) if (unit := float(f"{digit}e{exponent}")) <= most)
