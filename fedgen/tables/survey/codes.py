"""Tells whole numbers that are codes from amounts, so that no new code is made up between two."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedgen.tables.kinds import Kind
from fedgen.tables.survey.sketch import Sketch
from fedgen.text.identifiers import header_marks_code

# The most codes of one column that a site names.
MAX_CODES = 10_000
_MIN_CODES = 10
# A usual code has this many times the rows of the numbers between the codes. In a small table,
# some ages are frequent by chance, and the others are nearly as common.
_STANDS_OUT = 5
# The frequent values' share of the rows, apart from the commonest, which may be a spike at zero.
_MIN_COVERAGE = 0.5
# Amounts repeat too, but at neighbouring or round numbers. These are the most of each among codes.
_MAX_ADJACENT_SHARE = _MAX_ROUND_SHARE = 0.5
# How far the other rows may reach past the codes, as a share of their span. Amounts reach further.
_MAX_OVERHANG = 0.3
# At a site, codes have at most this many different values a row.
_MAX_DISTINCT_SHARE = 0.8


def may_hold_codes(name: str, kind: Kind, rows_by_value: np.ndarray) -> bool:
    """Whether a site should name more than `MAX_NUMBERS` of a column's values."""
    are_repeated = len(rows_by_value) <= _MAX_DISTINCT_SHARE * rows_by_value.sum()
    return kind.is_whole and (are_repeated or header_marks_code(name))


def look_like_codes(frequent: Mapping[float, float], filled: int, step: float) -> bool:
    if len(frequent) < _MIN_CODES:
        return False
    commonest, multiples = max(frequent.values()), np.sort(list(frequent)) / step
    between = max(1, np.ptp(multiples) + 1 - len(frequent))
    rows_between = (filled - sum(frequent.values())) / between
    return bool(
        np.median(list(frequent.values())) >= _STANDS_OUT * rows_between
        and sum(frequent.values()) - commonest >= _MIN_COVERAGE * (filled - commonest)
        and (np.diff(multiples) == 1).mean() <= _MAX_ADJACENT_SHARE
        and (multiples % 5 == 0).mean() <= _MAX_ROUND_SHARE
    )


def lie_among(sketches: Sequence[Sketch], codes: Mapping[float, float]) -> bool:
    low, high = min(codes), max(codes)
    room = _MAX_OVERHANG * (high - low)
    return all(
        low - room <= sketch.edges[0] and sketch.edges[-1] <= high + room for sketch in sketches
    )
