"""Links from a row to another row of its table, such as an employee's to their manager."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedgen.config.settings import Section
from fedgen.text.identifiers import header_words
from fedgen.text.numbers import as_numbers

MOSTLY = 0.95
# Fewer links than this show no pattern, and might tell on single rows.
_ENOUGH_LINKS = 30
_ENOUGH_VALUES = 10
_LINK_HEADER = re.compile(
    r"(.* )?(manager|mgr|supervisor|boss|mentor|reports ?to|parent|mother|father|spouse|partner"
    r"|prev|previous|preceding|prior|next|referrer|referred ?by|reply ?to)( ?(id|key|no))?"
)


class Rise(Section):
    """A column in which the linked row is higher than the row that names it, or else lower."""

    column: str
    is_up: bool


def names_rows(header: str, cells: pd.Series, key_header: str, keys: pd.Series) -> bool:
    """Whether `cells` name other rows by their `keys`. Both are text."""
    filled = cells.dropna()
    if filled.empty or (filled == keys[filled.index]).mean() > 0.5:
        return False
    if filled.isin(keys).mean() < MOSTLY:
        return False
    words = header_words(header)
    is_named_after_key = " " in (key := header_words(key_header)) and words.endswith(f" {key}")
    if is_named_after_key or _LINK_HEADER.fullmatch(words):
        return True
    # Where keys count up, any small numbers are among them.
    numbers = pd.to_numeric(keys, errors="coerce")
    are_dense = numbers.notna().all() and numbers.max() - numbers.min() < 3 * len(keys)
    return not are_dense and filled.nunique() >= _ENOUGH_VALUES


def find_rise(columns: Mapping[str, np.ndarray], linked: np.ndarray) -> Rise | None:
    """`linked` has the row that each names, or -1. Of several columns, the coarsest is taken."""
    rows = np.flatnonzero((linked >= 0) & (linked != np.arange(len(linked))))
    if len(rows) < _ENOUGH_LINKS:
        return None
    for name in sorted(columns, key=lambda name: len(np.unique(columns[name]))):
        steps = columns[name][linked[rows]] - columns[name][rows]
        if max((steps > 0).mean(), (steps < 0).mean()) >= MOSTLY:
            return Rise(column=name, is_up=bool((steps > 0).mean() >= MOSTLY))
    return None


def levels_of(rise: Rise | None, ordered: pd.DataFrame) -> np.ndarray | None:
    """Numbers that are higher in a linked row, if the rise is in one of these columns."""
    if rise is None or rise.column not in ordered:
        return None
    return as_numbers(ordered[rise.column]) * (1 if rise.is_up else -1)


def draw_links(levels: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each row, one of the next higher level, or without `levels` an earlier one, or -1.

    Either way no links run in a circle.
    """
    if levels is None:
        return np.where(np.arange(count) > 0, rng.random(count) * np.arange(count), -1).astype(int)
    order = np.argsort(levels, kind="stable")[: np.count_nonzero(~np.isnan(levels))]
    ranked = np.append(levels[order], np.inf)
    start = np.searchsorted(ranked[:-1], levels, side="right")
    end = np.searchsorted(ranked[:-1], ranked[start], side="right")
    return np.append(order, -1)[start + (rng.random(count) * (end - start)).astype(int)]


def linked_keys(keys: pd.Series, rows: np.ndarray, *, may_be_empty: bool) -> pd.Series:
    """The keys of these rows, and an empty cell for -1."""
    if keys.dtype.kind in "iu" and (may_be_empty or (rows < 0).any()):
        keys = keys.convert_dtypes()
    taken = pd.Series(keys.array.take(rows, allow_fill=True))
    return taken.astype(object).where(taken.notna(), None) if keys.dtype == object else taken
