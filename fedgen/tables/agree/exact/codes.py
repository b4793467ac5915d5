"""Tells whole numbers that are codes from amounts, so that no new code is made up between two."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedgen.tables.agree.exact.sketch import Sketch

_MIN_CODES = 10
# The frequent values' share of the rows, apart from the commonest, which may be a spike at zero.
_MIN_COVERAGE = 0.5
# Amounts repeat too, but at neighbouring or round numbers. These are the most of each among codes.
_MAX_ADJACENT_SHARE = _MAX_ROUND_SHARE = 0.5
# How far the other rows may reach past the codes, as a share of their span. Amounts reach further.
_MAX_OVERHANG = 0.3


def look_like_codes(frequent: Mapping[float, float], filled: int, step: float) -> bool:
    if len(frequent) < _MIN_CODES:
        return False
    commonest, multiples = max(frequent.values()), np.sort(list(frequent)) / step
    return bool(
        sum(frequent.values()) - commonest >= _MIN_COVERAGE * (filled - commonest)
        and (np.diff(multiples) == 1).mean() <= _MAX_ADJACENT_SHARE
        and (multiples % 5 == 0).mean() <= _MAX_ROUND_SHARE
    )


def lie_among(sketches: Sequence[Sketch], codes: Mapping[float, float]) -> bool:
    low, high = min(codes), max(codes)
    room = _MAX_OVERHANG * (high - low)
    return all(low - room <= own.edges[0] and own.edges[-1] <= high + room for own in sketches)
