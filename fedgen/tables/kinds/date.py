"""Dates, with or without a time of day. Bins hold them as seconds since 1970."""

import re
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

from fedgen.progress import log
from fedgen.tables.kinds.base import (
    OrderedKind,
    RawColumn,
    ReadAll,
    Reader,
    Spelling,
    Style,
    first_reading,
    preferring,
)
from fedgen.tables.kinds.number import number_or_moment
from fedgen.text import dates, output
from fedgen.text.cells import is_text
from fedgen.text.dates import DAY
from fedgen.text.dtype_names import with_plain_zone, zone_of
from fedgen.text.identifiers import header_marks_identifier, header_words
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import CLOCK_STEPS

_DATE_HEADER = re.compile(r"\b(date|dob)\b|datum")
_MOMENT_HEADER = re.compile(r"\b(date|epoch|unix|ts|at|created|updated)\b|time")
_BIRTH_HEADER = re.compile(r"(?!.*\b(expected|estimated|due)\b).*\b(dob\b|birth|born\b|geburt)")
# A year, a month or a day.
# What names a whole year, month or day, by NumPy's name for that unit.
_PERIODS = {"Y": r"\d{4}", "M": r"\d{4}\D\d\d?", "D": r"\d{4}(\D\d\d?){2}|\d{8}"}
_YEARS = np.arange("1900", "2101", dtype="datetime64[Y]").astype("datetime64[s]").astype(float)


class Date(OrderedKind):
    plural = "dates"
    noun = "date"
    example = "a date such as 2024-01-31"
    rank = 10
    is_date = is_moment = True
    steps = CLOCK_STEPS
    finest_step = 0.0
    voted_steps = (DAY, 1)
    needs_vote = True
    chart_units = (1, 60, 3_600, 86_400)
    tolerance = 2e-6

    def recognises(self, column: RawColumn) -> bool:
        if self.is_typed(column.cells) or _holds_digit_dates(column):
            return True
        if column.is_mostly(sum(map(dates.is_date, column.sample))):
            return True
        texts = column.filled_texts
        return bool(texts) and _is_named_date(column) and all(map(dates.is_numbered_day, texts))

    def is_typed(self, cells: pd.Series) -> bool:
        return cells.dtype.kind == "M"

    def is_blank(self, text: str) -> bool:
        return dates.is_blank(text)

    def form_of(self, column: RawColumn) -> str | None:
        """A declared date, and one that is text under such a header, comes back as a timestamp."""
        if column.declared or (column.texts and _is_named_date(column)):
            return None
        return _digit_form(column)

    def mark_of(self, text: str, column: RawColumn) -> str | None:
        return dates.offset_of(text)

    def check_format(self, pattern: str) -> None:
        sample = datetime(2024, 1, 31).strftime(pattern.replace("%z", "+0000"))
        if "%" not in pattern or not datetime.strptime(sample, pattern):
            raise ValueError("a date's format is written as in %d/%m/%Y")

    def read_text(self, text: str) -> Any:
        return first_reading(list(dates.READERS.values()), text)

    def read(self, column: RawColumn, read_all: ReadAll) -> pd.Series:
        texts, readers = column.texts, dates.READERS
        if column.format and "%" in column.format:
            readers = {column.format: dates.declared_reader(column.format)}
        elif form := dates.digit_form(texts):
            readers = {form: dates.digit_reader(form)}
        moments = read_all(readers, texts)
        if _is_birth(column):
            moments = list(map(dates.as_birth, texts, moments))
        if not column.format and dates.seem_year_first(texts):
            log.warning(
                "Column %r of %s is read with the year last. If the year comes first, give it "
                "a format such as `format: '%%y-%%m-%%d'` in data.columns.",
                *(column.name, column.origin),
            )
        return self.series(moments)

    def series(self, values: list[Any]) -> pd.Series:
        return dates.date_series(values)

    def cell_reader(self, column: RawColumn, spelling: Spelling, *, is_agreed: bool) -> Reader:
        """A spreadsheet's count of days, 45322, is a date only once the column is known as one."""
        readers = preferring(dates.READERS, spelling.dates)
        if column.format and "%" in column.format:
            readers = [dates.declared_reader(column.format)]
        is_birth, from_digits = _is_birth(column), dates.digit_reader("%Y%m%d")

        def read(text: str) -> datetime | None:
            is_day_count = is_agreed and len(text) == 5
            if text.isdigit() and column.declared is not self and not is_day_count:
                return from_digits(text) if len(text) == 8 else None
            moment = first_reading(readers, text)
            return dates.as_birth(text, moment) if is_birth else moment

        return read

    def vote(self, text: str, read: Reader) -> float | None:
        if (moment := read(text)) is None:
            return None
        return DAY if moment.time() == time() else 1

    def form_reader(self, form: str | None) -> Reader | None:
        return dates.digit_reader(form) if form else None

    def read_bound(self, bound: Any) -> float | datetime:
        return number_or_moment(bound)

    def round_bounds(self, low: float, high: float) -> tuple[Any, Any]:
        first, last = (np.datetime64(int(end), "s").astype("datetime64[Y]") for end in (low, high))
        return f"{first}-01-01", f"{last}-12-31"

    def declared_step(self, low: float | None, high: float | None) -> float:
        return DAY

    def public_edges(self, step: float) -> np.ndarray:
        return (_YEARS / step).round()

    def from_numbers(self, numbers: np.ndarray, step: float) -> np.ndarray:
        return output.as_times(numbers, step, "datetime64")

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        if form := style.form:
            digits = output.each(values, lambda moment: dates.as_digits(moment, form))
            is_padded = form.startswith(("%d", "%m", "%y"))
            return output.as_digits_dtype(
                digits, style.dtype, has_gaps=style.has_gaps, is_padded=is_padded
            )
        if style.dtype == "object[date]":
            return output.each(values, pd.Timestamp.date)
        if (dtype := output.dtype_named(style.dtype)) is None or dtype.kind != "M":
            return values
        if zone := zone_of(with_plain_zone(style.dtype or "")):
            values = output.localized(values, zone)
        is_far = max(-style.low, style.high) >= pd.Timestamp.max.timestamp()
        return values if is_far and "[ns" in str(dtype) else values.astype(dtype)

    def where_number(self, text: str, form: str | None) -> float:
        text = str((form and dates.digit_reader(form)(text)) or text)
        try:
            moment = pd.Series([pd.to_datetime(text, format="ISO8601")])
        except pd.errors.OutOfBoundsDatetime:  # Nanoseconds do not reach 9999-12-31.
            moment = pd.Series([pd.Timestamp(text).tz_localize(None)], dtype="datetime64[us]")
        return float(as_numbers(moment)[0])

    def range_end(self, text: str, number: float) -> float:
        for unit, pattern in _PERIODS.items():
            if re.fullmatch(pattern, text.strip()):
                period = np.datetime64(int(number), "s").astype(f"datetime64[{unit}]")
                return float((period + 1).astype("datetime64[s]").astype(np.int64)) - 0.001
        return number

    def label(self, number: float, width: float = 0.0) -> str:
        if not width:
            moment = np.datetime64(round(number * 1000), "ms")
            return str(moment).removesuffix(".000").removesuffix("T00:00:00")
        text = np.datetime_as_string(np.datetime64(int(number), "s"), "D" if width >= DAY else "m")
        return str(text)[-11:].replace("T", " ")


def _is_named_date(column: RawColumn) -> bool:
    return _DATE_HEADER.search(header_words(column.name)) is not None


def _is_birth(column: RawColumn) -> bool:
    return _BIRTH_HEADER.match(header_words(column.name)) is not None


def _holds_digit_dates(column: RawColumn) -> bool:
    """Declared bounds that are numbers say that 20240131 is to stay one."""
    if column.has_bounds or not (form := _digit_form(column)):
        return False
    if form in dates.EPOCHS and not _MOMENT_HEADER.search(header_words(column.name)):
        return False
    if _is_named_date(column):
        return True
    distinct = column.cells.nunique()
    is_identifier = header_marks_identifier(column.name, len(column.cells), distinct)
    return distinct >= dates.DIGIT_FORMS[form] and not is_identifier


def _digit_form(column: RawColumn) -> str | None:
    cells = column.cells
    if not is_text(cells) and not (cells.dtype.kind == "f" and 100_000 < cells.max() < 10**14):
        return None
    return dates.digit_form(column.digit_texts)


DATE = Date("date")
