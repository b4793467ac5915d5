"""Puts a column at the drawn distance from its anchor."""

import numpy as np
import pandas as pd

from fedgen.tables.columns import CategoryColumn
from fedgen.tables.recodings.calendar import Calendar
from fedgen.tables.recodings.difference import BELOW, Difference
from fedgen.tables.rules.terms import Term
from fedgen.tables.solving.rows import DrawnRows
from fedgen.tables.solving.steps.base import Step
from fedgen.text.dates import DAY
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import on_grid

# The distance in days from which a date may move to the part of the calendar that was drawn for it.
_DAYS_FOR = {"time of day": 1, "weekday": 14, "day of month": 60, "month": 730}


class TieStep(Step):
    def __init__(self, difference: Difference, calendar: Calendar | None) -> None:
        self._tie, self._calendar = difference, calendar

    def apply(self, rows: DrawnRows) -> None:
        name, anchors = self._tie.column, self._tie.anchors
        anchor = self._tie.origins([rows.measured(one) for one in anchors])
        applies = ~np.isnan(anchor + rows.measured(name)) & ~_is_held(rows, name)
        numbers = self._within(rows, name, anchor + self._difference(rows))
        moved = self._on_calendar(rows, numbers.copy())
        # No shorter distance moves up in return, so this would lower the median.
        is_cut_short = abs(moved - anchor) < DAY
        rows.put(name, applies, np.where(is_cut_short, numbers, moved))

    def adjust_inputs(self, rows: DrawnRows) -> None:
        numbers = rows.measured(self._tie.column)
        is_open = _is_held(rows, self._tie.column) & ~np.isnan(numbers)
        for name in self._tie.anchors:
            is_anchor = is_open & ~np.isnan(rows.measured(name))
            is_moved = is_anchor & ~_is_held(rows, name)
            clock = rows[name] % DAY if self._tie.by_day else 0
            moved = numbers - self._difference(rows) + clock
            rows.put(name, is_moved, self._within(rows, name, moved))
            rows.placed[name] = rows.placed.get(name, rows.none) | is_moved
            is_open = is_open & ~is_anchor

    def _difference(self, rows: DrawnRows) -> np.ndarray:
        distance = rows.filled(self._tie.distance_name)
        if self._tie.side:
            return self._tie.side * distance
        sides = rows.columns[self._tie.side_name]
        assert isinstance(sides, CategoryColumn)
        below = [code for code, side in enumerate(sides.values) if side == BELOW]
        return np.where(np.isin(rows.filled(sides.name), below), -distance, distance)

    def _on_calendar(self, rows: DrawnRows, moments: np.ndarray) -> np.ndarray:
        """A discharge keeps its hour, as far as that leaves the length of stay nearly as drawn."""
        if self._calendar is None:
            return moments
        column, bins = (
            rows.number_column(self._tie.column),
            rows.number_column(self._tie.distance_name),
        )
        distance = rows.filled(bins.name)
        # A distance with a bin of its own, such as 30 days, is meant as it is.
        is_exact = np.isin(distance, np.intersect1d(bins.lows, bins.highs))
        days = np.where(is_exact, 0, distance / DAY)
        parts = sorted(self._calendar.parts, key=_DAYS_FOR.__getitem__)
        if bins.step == DAY:
            parts = [part for part in parts if part != "time of day"]
        reached = np.searchsorted([_DAYS_FOR[part] for part in parts], days, side="right")
        for count in np.unique(reached):
            chosen = reached == count
            frame = rows.frame.loc[chosen, list(self._calendar.added)]
            frame[column.name] = column.from_numbers(moments[chosen])
            calendar = Calendar(column=column.name, parts=tuple(parts[:count]))
            moments[chosen] = as_numbers(
                pd.Series(calendar.backward(frame, rows.columns)[column.name])
            )
        return moments

    def _within(self, rows: DrawnRows, name: str, numbers: np.ndarray) -> np.ndarray:
        """A sparse column's agreed range is too narrow, so the other columns' ranges count too."""
        low, high = rows.extent(name, *self._tie.sources)
        # A cell that the user gave may lie outside all of them.
        given = [
            np.where(rows.is_pinned(Term(n)), rows.measured(n), np.nan) for n in self._tie.sources
        ]
        is_outside = np.any([(cells < low) | (cells > high) for cells in given], axis=0)
        numbers = np.where(is_outside, numbers.clip(*rows.limits(name)), numbers.clip(low, high))
        return on_grid(numbers, rows.number_column(name).step)


def _is_held(rows: DrawnRows, name: str) -> np.ndarray:
    return rows.is_pinned(Term(name)) | rows.placed.get(name, rows.none)
