"""The lower and upper bound that a site releases for a numeric column. No outlier moves them."""

import numpy as np

from fedgen.text.rounding import roundest_between


def bounds_of(numbers: np.ndarray, step: float, min_count: int) -> tuple[float, float] | None:
    """For sorted numbers. At least `min_count` rows lie at or beyond each bound."""
    low, high = _low(numbers, step, min_count), _low(-numbers[::-1], step, min_count)
    if low is None or high is None:
        return None
    return min(low, -high) + 0.0, max(low, -high) + 0.0


def rows_equal_to(numbers: np.ndarray, value: float) -> int:
    return int(np.searchsorted(numbers, value, side="right") - np.searchsorted(numbers, value))


def _low(numbers: np.ndarray, step: float, min_count: int) -> float | None:
    if len(numbers) < min_count:
        return None
    start = float(numbers[min_count - 1])
    if rows_equal_to(numbers, start) >= min_count:
        return start
    # Too few rows hold it, so a round number a few rows further in takes its place.
    above, last = int(np.searchsorted(numbers, start, side="right")), len(numbers) - min_count
    if above > last:
        return None
    return roundest_between(start, float(numbers[min(last, above + min_count // 2 - 1)]), step)
