"""Extends a numeric column's range past the sites' own bounds, up to the first wide gap.

The server names round cuts just outside the bounds, and large sites count their rows beyond each.
The cuts move on only while `min_count` rows lie beyond one, so they never reach an outlier.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from fedgen.tables.schema.rounding import on_grid

MAX_EXCHANGES = 4
# A site needs this many times `min_count` values. Among fewer, its last row is too easily known.
_MIN_GROUPS = 200
# Of the range between the bounds. A row further out than this is an outlier.
REACH = 1 / 3
# Cuts are a round unit apart, of at most this share of the reach and at least this many steps.
_UNIT_IN_REACH, _MIN_UNIT_IN_STEPS = 1 / 6, 5
_OUTWARD = (-1, 1)

# Those of the lower tail, and those of the upper one.
Cuts = tuple[list[float], list[float]]


def may_tell_tails(values: int, min_count: int) -> bool:
    return values >= _MIN_GROUPS * min_count


def rows_beyond(numbers: np.ndarray, cuts: Cuts, min_count: int) -> list[list[int]]:
    """For each cut. A site with few values gives zeros."""
    told = numbers if may_tell_tails(len(numbers), min_count) else numbers[:0]
    return [
        [int((outward * told > outward * cut).sum()) for cut in side]
        for outward, side in zip(_OUTWARD, cuts, strict=True)
    ]


@dataclass
class TailSearch:
    """One column at the server. Each pair is for the lower tail and the upper one."""

    # At least `min_count` rows lie at or beyond these.
    anchors: list[float]
    step: float
    is_open: list[bool]
    # The cuts that have a row beyond them which is no outlier.
    passed: tuple[set[float], set[float]] = field(default_factory=lambda: (set(), set()))

    def bounds(self) -> tuple[float, float]:
        return min([self.anchors[0], *self.passed[0]]), max([self.anchors[1], *self.passed[1]])

    def cuts(self) -> Cuts:
        """Outward from each anchor. The last is the fence, which only outliers pass."""
        reach = REACH * (self.anchors[1] - self.anchors[0])
        if (
            not reach
            or (unit := _round_unit(_UNIT_IN_REACH * reach)) < _MIN_UNIT_IN_STEPS * self.step
        ):
            return [], []
        sides: list[list[float]] = []
        for outward, anchor, is_open in zip(_OUTWARD, self.anchors, self.is_open, strict=True):
            first, fence = outward * anchor, outward * anchor + reach
            multiples = np.arange(math.floor(first / unit + 1e-9) + 1, fence / unit) * unit
            cuts = on_grid(outward * np.r_[on_grid(multiples, unit), fence], self.step) + 0.0
            sides.append(cuts.tolist() if is_open else [])
        return sides[0], sides[1]

    def advance(self, counts: list[int], min_count: int) -> None:
        """`counts` are all sites' rows beyond each of `cuts()`."""
        lower, upper = self.cuts()
        by_side = (lower, counts[: len(lower)]), (upper, counts[len(lower) :])
        for side, (asked, beyond) in enumerate(by_side):
            if not asked:
                continue
            *inside, outside = beyond
            self.is_open[side] = False
            for cut, rows in zip(asked, inside, strict=False):
                # Rows past the fence, such as a code of -999, never draw a bound towards them.
                if rows <= outside or (rows < min_count and cut * self.anchors[side] <= 0):
                    break
                self.passed[side].add(cut)
                if rows >= min_count:
                    self.anchors[side], self.is_open[side] = cut, outside > 0


def _round_unit(most: float) -> float:
    exponent = math.floor(math.log10(most))
    return max(unit for digit in (0.5, 1, 2, 5) if (unit := float(f"{digit}e{exponent}")) <= most)
