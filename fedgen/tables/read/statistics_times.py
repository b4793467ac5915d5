"""Dates and times in Stata, SAS and SPSS files, cell by cell.

They are numbers with a display format. pyreadstat refuses a whole file for one that lies past the
year 9999, and under `privacy=dp` no row may cause an error.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import NamedTuple

import pandas as pd

_Moment = date | time


class _Clock(NamedTuple):
    formats: str
    start: datetime
    tick: timedelta
    shown: Callable[[datetime], _Moment] = lambda moment: moment


_1960, _1582 = datetime(1960, 1, 1), datetime(1582, 10, 14)
_DAY, _SECOND, _MILLISECOND = timedelta(days=1), timedelta(seconds=1), timedelta(milliseconds=1)
_WIDTH = r"[\d.]*"
_SAS = (
    _Clock(
        rf"(WEEKDATE|DATE|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(IS|E|B)8601DA){_WIDTH}",
        _1960,
        _DAY,
        datetime.date,
    ),
    _Clock(rf"(DATETIME|DATEAMPM|MDYAMPM|(IS|E|B)8601D[TN]){_WIDTH}", _1960, _SECOND),
    _Clock(rf"(TIME|TIMEAMPM|HHMM|TOD|(IS|E|B)8601TM){_WIDTH}", _1960, _SECOND, datetime.time),
)
# By pyreadstat's reader. The first whose formats match counts.
_CLOCKS = {
    "read_sas7bdat": _SAS,
    "read_xport": _SAS,
    "read_dta": (
        _Clock("%t?d.*", _1960, _DAY, datetime.date),
        _Clock("%tcHH:MM(:SS)?", _1960, _MILLISECOND, datetime.time),
        _Clock("%t[cC].*", _1960, _MILLISECOND),
    ),
    "read_sav": (
        _Clock(f"[AEJS]?DATE{_WIDTH}", _1582, _SECOND, datetime.date),
        _Clock(f"(DATETIME|YMDHMS){_WIDTH}", _1582, _SECOND),
        _Clock(f"D?TIME{_WIDTH}", _1582, _SECOND, datetime.time),
    ),
}


def with_times(cells: pd.Series, reader: str, display_format: str | None) -> pd.Series:
    """As they are, unless the format is that of a date or a time. One out of reach is empty."""
    for clock in _CLOCKS[reader]:
        if re.fullmatch(clock.formats, display_format or ""):
            return pd.Series(list(map(partial(_moment, clock), cells)), cells.index, dtype=object)
    return cells


def _moment(clock: _Clock, ticks: float) -> _Moment | None:
    try:
        return clock.shown(clock.start + float(ticks) * clock.tick)
    except (OverflowError, ValueError, TypeError):
        return None
