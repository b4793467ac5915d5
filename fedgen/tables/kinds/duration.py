"""Lengths of time, such as 1:23:45 or PT1H30M. Bins hold them as seconds."""

import math
from datetime import timedelta
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fedgen.tables.kinds.base import OrderedKind, RawColumn, Reader, Style
from fedgen.text import clocks, output
from fedgen.text.rounding import CLOCK_STEPS, decimals_of

_MAX_DECIMALS_OF_SECOND = 6


class Duration(OrderedKind):
    plural = "durations"
    noun = "duration"
    example = "a duration such as 1:30:00"
    rank = 30
    is_clock = True
    steps = CLOCK_STEPS
    finest_step = 0.0
    voted_steps = (60, 1)
    chart_units = (1, 60, 3_600, 86_400)
    tolerance = 2e-6
    needs_escape = False  # Its minus sign starts no formula.
    # The form of cells with two parts, and that of samples where the sites had none.
    short_form: ClassVar[str] = "M:SS"
    usual_form: ClassVar[str] = "H:MM:SS"

    def recognises(self, column: RawColumn) -> bool:
        return self.is_typed(column.cells) or holds_clocks(column)

    def is_typed(self, cells: pd.Series) -> bool:
        return cells.dtype.kind == "m"

    def form_of(self, column: RawColumn) -> str | None:
        return clocks.form_of(column.texts, self.short_form) if column.texts else None

    def read_text(self, text: str) -> timedelta | None:
        return clocks.read_duration(text)

    def series(self, values: list[Any]) -> pd.Series:
        return clocks.clock_series(values)

    def vote(self, text: str, read: Reader) -> float | None:
        if ":" not in text or (length := read(text)) is None:
            return None
        return 1 if length.total_seconds() % 60 else 60

    def form_reader(self, form: str | None) -> Reader | None:
        return clocks.read_digits if form in clocks.DIGIT_FORMS else None

    def read_bound(self, bound: Any) -> float:
        if (length := self.read_text(str(bound))) is None:
            raise ValueError(f"a {self} is written in quotes, as in '08:30:00'")
        return length.total_seconds()

    def round_bounds(self, low: float, high: float) -> tuple[Any, Any]:
        return f"{min(0, math.floor(low / 3600))}:00:00", f"{math.ceil(high / 3600)}:00:00"

    def from_numbers(self, numbers: np.ndarray, step: float) -> np.ndarray:
        return output.as_times(numbers, step, "timedelta64")

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        name, dtype = style.dtype or "", output.dtype_named(style.dtype)
        if name == "object[time]" or name.startswith(("time32", "time64")):
            times = output.each(values, lambda length: (pd.Timestamp(0) + length).time())
            return times if dtype is None else times.astype(dtype)
        if name == "object[timedelta]":
            return output.each(values, pd.Timedelta.to_pytimedelta)
        if dtype is not None and dtype.kind == "m":
            return values.astype(dtype)
        return _in_form(values, style.form or self.usual_form, style)

    def where_number(self, text: str, form: str | None) -> float:
        length = self.read_text(text)
        if length is None and (read := self.form_reader(form)):
            length = read(text)
        return math.nan if length is None else length.total_seconds()

    def label(self, number: float, width: float = 0.0) -> str:
        if not width:
            return str(timedelta(seconds=number))
        minutes, seconds = divmod(abs(round(number)), 60)
        clock = f"{'-' * (number < 0)}{minutes // 60}:{minutes % 60:02}"
        return f"{clock}:{seconds:02}" if width < 60 else clock


def is_clock(text: str) -> bool:
    return clocks.read_time(text) is not None or clocks.read_duration(text) is not None


def holds_clocks(column: RawColumn) -> bool:
    # A choice of 3 or 7 days is a category.
    if not column.is_varied and not all(":" in text for text in column.filled_texts):
        return False
    return column.is_mostly(sum(map(is_clock, column.sample)))


def _in_form(lengths: pd.Series, form: str, style: Style) -> pd.Series:
    if form == clocks.IN_WORDS:
        return lengths
    if form in clocks.DIGIT_FORMS:
        digits = output.each(lengths, lambda length: clocks.written(length, form, 0))
        return output.as_digits_dtype(
            digits, style.dtype, has_gaps=style.has_gaps, is_padded=form == "HHMM"
        )
    if "SS" not in form and (style.step % 60 or not style.step):
        form = form.replace(":MM", ":MM:SS")
    decimals = decimals_of(style.step) if style.step else _MAX_DECIMALS_OF_SECOND
    texts = output.each(lengths, lambda length: clocks.written(length, form, decimals))
    return output.as_text_dtype(texts, style.dtype)


DURATION = Duration("duration")
