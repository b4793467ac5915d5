"""Writes new values as a column's given cells are written."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from fedgen.text import numbers
from fedgen.text.cells import spelled

_AROUND_DIGITS = re.compile(r"([^\d+-]*)[-+]?[\d.,' ]*\d(\D*)")
_DAYS = [
    mark.join(parts)
    for mark in (".", "/", "-", "")
    for year in ("%Y", "%y")
    for parts in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"))
]
_WORDED_DAYS = [
    pattern.format(month=month, year=year)
    for pattern in (
        "%d {month} {year}",
        "%d-{month}-{year}",
        "%d{month}{year}",
        "{month} %d, {year}",
    )
    for month in ("%b", "%B")
    for year in ("%Y", "%y")
]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%SZ"]
_TIMES = ["", *(mark + clock for mark in (" ", "T", ", ", ":") for clock in _CLOCKS)]
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FIRST_ZERO = re.compile(r"\b0(?=\d)")


# Some of a column's texts, each with its value.
ExampleValues = Mapping[str, Any]


class Habits(NamedTuple):
    """How a file writes decimals and days, for a column whose own cells do not show it."""

    has_decimal_commas: bool
    day: str | None


def habits_of(columns: Sequence[ExampleValues], *, has_decimal_commas: bool) -> Habits:
    commas = (found for found in map(_has_decimal_commas, columns) if found is not None)
    days = (found[0] for found in map(_date_pattern, columns) if found)
    return Habits(next(commas, has_decimal_commas), next(days, None))


def writer_like(given: ExampleValues, habits: Habits) -> Callable[[Any], str]:
    pattern, has_commas = _date_pattern(given), _has_decimal_commas(given)
    point = "," if (habits.has_decimal_commas if has_commas is None else has_commas) else "."
    amounts = (text for text, value in given.items() if isinstance(value, int | float))
    units = {found.groups() for text in amounts if (found := _AROUND_DIGITS.fullmatch(text))}
    before, after = units.pop() if len(units) == 1 else ("", "")
    decimals = _fixed_decimals(given, point)
    is_upper = all(map(str.isupper, given))

    def write(value: Any) -> str:
        text = spelled(value)
        if pattern and _ISO_DAY.match(text):  # Among dates with a zone, it comes as text.
            text = datetime.fromisoformat(text).strftime("".join(pattern))
            return text.upper() if is_upper else text
        if isinstance(value, datetime) and habits.day and not given:
            return text.replace(value.date().isoformat(), value.strftime(habits.day))
        if isinstance(value, int | float):
            if decimals and round(value, decimals) == value:
                text = f"{value:.{decimals}f}"
            return before + text.replace(".", point) + after
        return text

    return write


def _fixed_decimals(given: ExampleValues, point: str) -> int:
    """Returns 2 for a column such as 10.40 and 3.00, and 0 where the cells differ in this."""
    counts = {len(re.sub(r"\D", "", text.partition(point)[2])) for text in given}
    return counts.pop() if len(counts) == 1 else 0


def _has_decimal_commas(given: ExampleValues) -> bool | None:
    """None if no cell tells."""
    point, comma = numbers.READERS["decimal-point"], numbers.READERS["decimal-comma"]
    told = (
        comma(text) == value
        for text, value in given.items()
        if (point(text) == value) != (comma(text) == value)
    )
    return next(told, None)


def _date_pattern(given: ExampleValues) -> tuple[str, str] | None:
    """That of the day, and that of the time."""
    if not given or not all(isinstance(value, datetime) for value in given.values()):
        return None
    for day, time in itertools.product([*_DAYS, *_WORDED_DAYS], _TIMES):
        if all(_unpadded(when.strftime(day + time)) == _unpadded(t) for t, when in given.items()):
            return day, time
    return None


def _unpadded(text: str) -> str:
    return _FIRST_ZERO.sub("", text).lower()
