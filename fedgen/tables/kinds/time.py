"""Times of day, such as 8:30 PM or a timetable's 830. Bins hold them as seconds since midnight."""

from datetime import timedelta
from typing import Any

import pandas as pd

from fedgen.tables.kinds.base import Kind, RawColumn, ReadAll
from fedgen.tables.kinds.duration import DURATION, Duration, holds_clocks, is_clock
from fedgen.text import clocks
from fedgen.text.cells import is_text
from fedgen.text.dates import DAY
from fedgen.text.identifiers import header_marks_code, header_marks_identifier

_MIN_TIMES, _MIN_HOURS = 30, 6


class TimeOfDay(Duration):
    plural = "times of day"
    noun = "time"
    example = "a time such as 14:30"
    rank = 20
    is_moment = True
    short_form = "H:MM"
    usual_form = "HH:MM"

    @property
    def widest(self) -> Kind:
        return DURATION

    def recognises(self, column: RawColumn) -> bool:
        if _holds_digit_times(column):
            return True
        readings = filter(is_clock, column.filled_texts)
        return holds_clocks(column) and all(self.read_text(text) is not None for text in readings)

    def form_of(self, column: RawColumn) -> str | None:
        return clocks.digit_form(column.digit_texts) or super().form_of(column)

    def read_text(self, text: str) -> timedelta | None:
        return clocks.read_time(text)

    def read(self, column: RawColumn, read_all: ReadAll) -> pd.Series:
        read = clocks.read_digits if clocks.digit_form(column.filled_texts) else self.read_text
        return self.series(read_all({self: read}, column.texts))

    def round_bounds(self, low: float, high: float) -> tuple[Any, Any]:
        return "00:00:00", "23:59:59"

    def highest(self, step: float) -> float:
        return DAY - step


def _holds_digit_times(column: RawColumn) -> bool:
    """Such as 517 and 2359. Among many other numbers, some would end in 60 or more."""
    cells = column.cells
    if column.has_bounds or not (
        is_text(cells) or (cells.dtype.kind == "f" and cells.max() <= 2400)
    ):
        return False
    texts = column.digit_texts
    if not clocks.digit_form(texts) or header_marks_code(column.name):
        return False
    times = [divmod(int(float(text)), 100) for text in texts]
    past_one = [(hour, minute) for hour, minute in times if hour]
    hours, minutes = {hour for hour, _ in past_one}, {minute for _, minute in past_one}
    # Rooms, which are numbered floor by floor, have no second half of an hour.
    is_spread = len(hours) >= _MIN_HOURS and max(minutes) >= 45 and len(minutes) >= 4
    is_identifier = header_marks_identifier(column.name, len(cells), len(texts))
    return is_spread and len(past_one) >= _MIN_TIMES and not is_identifier


TIME = TimeOfDay("time")
