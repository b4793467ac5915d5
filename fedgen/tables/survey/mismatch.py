"""Tells a site whose column is in other units or codes from one whose people differ."""

from typing import Literal

import numpy as np
import pandas as pd

from fedgen.tables.columns import CategoryColumn, NumberColumn
from fedgen.tables.person.signs import FEW_VALUES
from fedgen.text.numbers import as_numbers, is_number

# `codes` are written in another way. `shifted` numbers, or other `values`, may be real.
Mismatch = Literal["scale", "codes", "shifted", "values"]

MIN_ROWS = 20
# The share of the other sites' rows that must be unlike this site's. The rest may err as it does.
_MOST = 0.6
# With so many unlike it, it is compared with all of them.
_NEARLY_ALL = 0.85
# Pounds are 2.2 kilograms. No two usual units are nearer.
_MIN_FACTOR = 1.8
# Another unit keeps a column's shape, and leaves few rows midway between the two medians. The
# fewer it leaves, the more the people may differ too. Each line has the most that is allowed of:
# the share midway, the ratio of the spreads in logarithms, the Kolmogorov distance, the factor.
_SIGNS_OF_A_UNIT = (
    (0.0, 4.0, 0.6, np.inf),
    (0.02, 2.5, 0.4, np.inf),
    (0.1, 1.6, 0.3, np.inf),
    (0.5, 1.35, 0.15, 2.45),
)
_POINTS_PER_BIN = 8
# A code is in use from this share of the rows. Another coding keeps the shares about as they are.
IN_USE, _MAX_SHARES_GAP = 0.02, 0.2
# A site lacks a few rare codes by chance, but not codes that would fill so many of its rows.
_SURELY_LACKED = 15


def mismatch(cells: pd.Series, column: CategoryColumn | NumberColumn) -> Mismatch | None:
    """`column` has the counts of all sites, this one included."""
    codes = column.encode(cells).astype(np.int64)
    here = np.bincount(codes, minlength=column.size)[: column.missing]
    elsewhere = (np.array(column.counts[: column.missing]) - here).clip(min=0)
    if min(here.sum(), elsewhere.sum()) < MIN_ROWS:
        return None
    shares = here / here.sum(), elsewhere / elsewhere.sum()
    if isinstance(column, CategoryColumn):
        return _other_codes(np.array(column.values), *shares, here.sum())
    if column.kind.is_moment:
        return None
    if column.lows == column.highs and column.missing <= FEW_VALUES:
        return _other_codes(np.array(column.lows).astype(str), *shares, here.sum())
    return "scale" if _is_on_other_scale(as_numbers(cells), column, elsewhere) else None


def _other_codes(
    values: np.ndarray, here: np.ndarray, elsewhere: np.ndarray, rows: int
) -> Mismatch | None:
    """`here` and `elsewhere` are shares, and `rows` are this site's."""
    is_here, is_elsewhere = here >= IN_USE, elsewhere >= IN_USE
    is_foreign = is_elsewhere & (here == 0)
    if is_here.sum() < 2 or elsewhere[is_foreign].sum() < min(_MOST, _SURELY_LACKED / rows):
        return None
    if elsewhere[is_foreign].sum() >= _MOST:
        ours, theirs = values[is_here], values[is_foreign]
        if _are_numbers_and_words(ours, theirs) or _are_numbers_and_words(theirs, ours):
            return "codes"
        if _folded(ours) == _folded(theirs) and _are_alike(here[is_here], elsewhere[is_foreign]):
            return "codes"
    if (is_here & ~is_elsewhere).any() and _are_alike(here[is_here], elsewhere[is_elsewhere]):
        return _how_values_differ(values[is_here], values[is_elsewhere])
    return None


def _are_numbers_and_words(first: np.ndarray, second: np.ndarray) -> bool:
    return (
        len(first) == len(second) and all(map(is_number, first)) and not any(map(is_number, second))
    )


def _how_values_differ(ours: np.ndarray, theirs: np.ndarray) -> Mismatch | None:
    try:
        first, second = np.sort(ours.astype(float)), np.sort(theirs.astype(float))
    except ValueError:
        return "values"
    if not (np.abs(first - second) == 1).all():
        return "values"
    # 1 and 2 may stand for 0 and 1. Years that differ by one are real.
    return "shifted" if min(first[0], second[0]) == 0 else None


def _folded(texts: np.ndarray) -> set[str]:
    """F for f, and for female."""
    return {text[:1].casefold() for text in texts if not is_number(text)} or set(texts)


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    if len(first) != len(second):
        return False
    gaps = np.sort(first / first.sum()) - np.sort(second / second.sum())
    return np.abs(gaps).sum() / 2 <= _MAX_SHARES_GAP


def _is_on_other_scale(numbers: np.ndarray, column: NumberColumn, elsewhere: np.ndarray) -> bool:
    """Only positive numbers are compared, since 0 and -1 often stand for a gap."""
    places = (np.arange(column.missing * _POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN
    points, weights = column.numbers(places), elsewhere.repeat(_POINTS_PER_BIN)
    points, weights = np.log(points[points > 0]), weights[points > 0]
    here = np.log(numbers[numbers > 0])
    if len(here) < MIN_ROWS or weights.sum() < MIN_ROWS * _POINTS_PER_BIN:
        return False
    low, high = np.quantile(here, [0.1, 0.9])
    is_far = max(points < low, points > high, key=lambda side: weights[side].sum())
    share = weights[is_far].sum() / weights.sum()
    if share < _MOST:
        return False
    ranks, is_far = np.linspace(0.005, 0.995, 100), is_far | (share >= _NEARLY_ALL)
    far = np.quantile(points[is_far], ranks, weights=weights[is_far], method="inverted_cdf")
    return _is_other_unit(np.quantile(here, ranks), far)


def _is_other_unit(here: np.ndarray, far: np.ndarray) -> bool:
    """For the percentiles of two columns' logarithms."""
    shift = np.median(far) - np.median(here)
    narrow, wide = sorted(np.ptp(np.quantile(side, [0.1, 0.9])) for side in (here, far))
    if abs(shift) < np.log(_MIN_FACTOR) or not narrow:
        return False
    along = (np.concatenate([here, far]) - np.median(here)) / shift
    midway = (np.abs(along - 0.5) < 1 / 6).sum() / len(here)
    both = np.concatenate([here, far - shift])
    ranks = [np.searchsorted(side, both, "right") / len(side) for side in (here, far - shift)]
    found = midway, wide / narrow, np.abs(ranks[0] - ranks[1]).max(), np.exp(abs(shift))
    return bool(np.less_equal(found, _SIGNS_OF_A_UNIT).all(axis=1).any())
