"""A date's weekday, month and time of day, which are far finer than its bins."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import CATEGORY, TIME, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.text.dates import DAY
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import on_grid

Part = Literal["month", "weekday", "day of month", "time of day"]
LABELS: dict[Part, tuple[str, ...]] = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "day of month": (*map(str, range(1, 31)), "last"),
}
PARTS: tuple[Part, ...] = (*LABELS, "time of day")
_DAYS_A_YEAR = 366
_WEEKDAY_OF_DAY_ZERO = 3  # 1 January 1970 was a Thursday.


class Calendar(Recoding):
    """The date's own bins say roughly when. It then moves to a day close by that has the parts."""

    kind: Literal["calendar"] = "calendar"
    column: str
    parts: tuple[Part, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    def name(self, part: Part) -> str:
        return f"{self.column} [{part}]"

    @property
    def added(self) -> dict[str, Kind]:
        return {self.name(part): CATEGORY if part in LABELS else TIME for part in self.parts}

    def forward(self, table: Table) -> NewCells:
        moments = table.frame[self.column]
        return {self.name(part): part_of(moments, part) for part in self.parts}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        column = columns[self.column]
        if not isinstance(column, NumberColumn):
            return {}
        drawn = as_numbers(frame[self.column])
        days, clocks = np.divmod(np.nan_to_num(drawn), DAY)
        if "time of day" in self.parts and columns[self.name("time of day")].kind.is_clock:
            drawn_times = as_numbers(frame[self.name("time of day")])
            clocks = np.where(np.isnan(drawn_times), clocks, drawn_times)
        weekdays = self._weekdays_in_use(columns)
        # A value with a bin of its own, such as 9999-12-31, is meant as it is.
        is_meant = np.isin(drawn, _spikes(column)) & weekdays[weekday_of(days.astype(np.int64))]
        moments, is_open = drawn, ~np.isnan(drawn) & ~is_meant
        for choice in self._nearby_days(days.astype(np.int64), frame):
            moved = on_grid(choice * DAY + clocks, column.step)
            fits = is_open & _is_in_a_bin(column, moved) & weekdays[weekday_of(choice)]
            moments, is_open = np.where(fits, moved, moments), is_open & ~fits
        return {self.column: column.from_numbers(moments)}

    def parts_within(
        self, lows: Sequence[float], highs: Sequence[float], columns: Mapping[str, Column]
    ) -> dict[str, list[str]]:
        """By added column, the labels that occur in these spans, where that rules some out."""
        spans = np.floor_divide([lows, highs], DAY).astype(np.int64).T
        days = [np.arange(first, min(last, first + _DAYS_A_YEAR) + 1) for first, last in spans]
        moments, found = pd.Series(np.concatenate(days).astype("datetime64[D]")), {}
        for part in LABELS:
            known, met = getattr(columns.get(self.name(part)), "values", ()), part_of(moments, part)
            if 0 < len(labels := sorted(set(known) & set(met))) < len(known):
                found[self.name(part)] = labels
        return found

    def _nearby_days(self, days: np.ndarray, frame: pd.DataFrame) -> list[np.ndarray]:
        """For each row, days with the drawn parts. The best come first, but may be out of range."""
        months, weekdays, days_of_month = (self._codes(frame, part) for part in LABELS)
        own_month = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        start, length = _start_and_length(own_month)
        place = (days - start + 0.5) / length
        shifts = _both_ways(months, own_month, 12) if "month" in self.parts else []
        if "day of month" in self.parts:
            shifts += [np.full(len(days), shift) for shift in (0, 1, -1)]
        choices = []
        for shift in shifts:
            start, length = _start_and_length(own_month + shift)
            # Of the month's Mondays, say, the one that lies as far into it as the drawn day did.
            first = np.where(weekdays < 0, 0, (weekdays - weekday_of(start)) % 7)
            stride = np.where(weekdays < 0, 1, 7)
            day = first + stride * np.floor(place * np.ceil((length - first) / stride))
            fixed = np.minimum(days_of_month, length - 1)
            choices.append(start + np.where(days_of_month < 0, day, fixed))
        # Where the range is too short for the drawn weekday, any other day will have to do.
        steps = [*_both_ways(weekdays, weekday_of(days), 7), 0, 1, -1, 2, -2]
        return [choice.astype(np.int64) for choice in choices] + [days + step for step in steps]

    def _weekdays_in_use(self, columns: Mapping[str, Column]) -> np.ndarray:
        known = getattr(columns.get(self.name("weekday")), "values", None)
        return np.isin(LABELS["weekday"], known or LABELS["weekday"])

    def _codes(self, frame: pd.DataFrame, part: Part) -> np.ndarray:
        """-1 where the part is not known."""
        if part not in self.parts:
            return np.full(len(frame), -1)
        return pd.Index(LABELS[part], dtype=object).get_indexer(frame[self.name(part)])


def part_of(moments: pd.Series, part: Part) -> pd.Series:
    if part == "time of day":
        return moments - moments.dt.normalize()
    labels = np.array([*LABELS[part], None], dtype=object)
    return pd.Series(labels[codes_of(moments, part)], dtype=object)


def codes_of(moments: pd.Series, part: Part) -> np.ndarray:
    """A place in the part's `LABELS`, or the hour. -1 for a missing date."""
    dates = moments.dt
    if part == "day of month":
        codes = (dates.day - 1).mask(dates.is_month_end, len(LABELS[part]) - 1)
    elif part == "month":
        codes = dates.month - 1
    else:
        codes = dates.day_of_week if part == "weekday" else dates.hour
    return codes.fillna(-1).to_numpy(np.int64)


def weekday_of(days: np.ndarray) -> np.ndarray:
    """0 is Monday. Days count from 1970."""
    return (days + _WEEKDAY_OF_DAY_ZERO) % 7


def _both_ways(wanted: np.ndarray, start: np.ndarray, period: int) -> list[np.ndarray]:
    """The shortest way round a cycle from `own` to `wanted`, and then the other way."""
    near = np.where(wanted < 0, 0, (wanted - start + period // 2) % period - period // 2)
    return [near, near - period * np.sign(near)]


def _start_and_length(months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start, end = (
        month.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for month in (months, months + 1)
    )
    return start, end - start


def _spikes(column: NumberColumn) -> list[float]:
    return [low for low, high in zip(column.lows, column.highs, strict=True) if low == high]


def _is_in_a_bin(column: NumberColumn, numbers: np.ndarray) -> np.ndarray:
    codes = np.searchsorted(column.lows, numbers, side="right") - 1
    return (codes >= 0) & (numbers <= np.array(column.highs)[codes])
