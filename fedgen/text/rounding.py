"""The grid that a column's numbers lie on, and round numbers to send in place of real ones."""

import math
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from fedgen.text.dates import DAY

# Coarsest first. A step of 0 stands for numbers that lie on no grid.
NUMBER_STEPS = tuple(float(f"{m}e{e}") for e in range(3, -11, -1) for m in (5, 2.5, 2, 1))
CLOCK_STEPS = (DAY, 3600.0, 1800.0, 900.0, 600.0, 300.0, 60.0, 1.0, 0.1, 0.01, 0.001)
# Past this many steps from zero, a float64 cannot tell one step from the next.
_MAX_STEPS = 2e15


def find_step(values: np.ndarray, steps: Iterable[float], exceptions: int) -> float | None:
    """Returns the first step of which all values, but for `exceptions` of them, are multiples."""
    for step in steps:
        # The first rows rule out most steps at no cost.
        if all(_off_grid(some, step) <= exceptions for some in (values[:200], values)):
            return step
    return None


def _off_grid(values: np.ndarray, step: float) -> int:
    ratios = np.abs(values / step)
    # Sums such as 0.1 + 0.2 are a little off.
    is_near = np.abs(ratios - ratios.round()) <= np.minimum(ratios * 1e-15, 0.01)
    is_off = ~is_near & (on_grid(values, step) != values)
    return int((is_off | (ratios > _MAX_STEPS)).sum())


def common_step(steps: Iterable[float]) -> float:
    """The coarsest grid that holds all the others."""
    exact = [Decimal(repr(step)) for step in steps]
    return float(Decimal(math.gcd(*(int(s.scaleb(12)) for s in exact))).scaleb(-12) * all(exact))


def decimals_of(step: float) -> int:
    return max(0, -int(Decimal(repr(step)).normalize().as_tuple().exponent))


def written_out(number: float, step: float) -> str:
    """With as many decimals as the grid has, and no exponent."""
    return (
        f"{number:.{decimals_of(step)}f}" if step else np.format_float_positional(number, trim="-")
    )


def on_grid(values: np.ndarray, step: float) -> np.ndarray:
    """Each value's nearest multiple of `step`, as a person would write it: 0.3, not 0.1 * 3."""
    if not step:
        return values
    multiples = (values / step).round() * step + 0.0
    return multiples.round(decimals_of(step)) if step % 1 else multiples


def roundest_between(low: float, high: float, step: float) -> float:
    """The point of the grid from `low` to `high` that takes the fewest digits to name."""
    if low <= 0 <= high:
        return 0.0
    first, last = (round(low / step), round(high / step)) if step else (low, high)
    top = math.floor(math.log10(max(abs(first), abs(last), 1e-300)))
    for exponent in range(top, top - 17, -1):
        for digit in (10, 5):
            unit = digit * 10.0 ** (exponent - 1)
            if (multiple := math.ceil(first / unit)) * unit <= last:
                found = float(f"{multiple * digit}e{exponent - 1}")
                return round(found * step, decimals_of(step)) if step else found
    return low
