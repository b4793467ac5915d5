"""From the values, lists and ranges that a user gives in `where` to conditions on columns."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from fedgen.errors import FedgenError
from fedgen.runs.trained import Where
from fedgen.tables.models.conditions import Condition
from fedgen.tables.read.cells import spelled
from fedgen.tables.read.columns import find_column, tidy
from fedgen.tables.read.dates import DAY
from fedgen.tables.read.spellings import other_spellings
from fedgen.tables.schema.columns import CategoryColumn, Column, NumberColumn, as_numbers
from fedgen.tables.schema.rounding import on_grid
from fedgen.tables.schema.schema import TableSchema

_WHOLE_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Span(NamedTuple):
    """A code, and for a bin the numbers in it that are allowed, both ends included."""

    code: int
    low: float = math.nan
    high: float = math.nan


class Demand(NamedTuple):
    """What one column may hold. The spans are sorted, and do not overlap."""

    column: Column
    spans: list[Span]

    @property
    def condition(self) -> Condition:
        ends = torch.tensor([self._encoded(span) for span in self.spans], dtype=torch.float64)
        return Condition(ends[:, 0], ends[:, 1])

    def numbers(self, encoded: np.ndarray) -> np.ndarray:
        """Decodes cells that meet the condition, so that no rounding takes one out of its span."""
        assert isinstance(self.column, NumberColumn)
        own = np.searchsorted(self.condition.starts.numpy(), encoded, side="right") - 1
        _, lows, highs = np.array(self.spans)[own].T
        return self.column.numbers(encoded).clip(lows, highs)

    def _encoded(self, span: Span) -> tuple[float, float]:
        column, (code, low, high) = self.column, span
        if isinstance(column, NumberColumn) and code != column.missing:
            first, step = column.lows[code], column.step
            if width := column.highs[code] - first + step:
                start, end = (low - first) / width, (high - first + step) / width
                return code + min(start, 1 - 1e-9), code + max(end if step else end - 1e-9, 0)
        return code, code + 1


def read_where(schema: TableSchema, where: Where, *, as_text: bool = False) -> dict[int, Demand]:
    """By the column's index. With `as_text`, values are spelled as on the command line."""
    if not isinstance(where, Mapping | None):
        raise FedgenError(f"`where` maps columns to values, as in {{'sex': 'F'}}, not {where!r}.")
    names = [column.name for column in schema.columns]
    demands: dict[int, Demand] = {}
    for name, value in (where or {}).items():
        index = names.index(find_column(str(name), names, "The model"))
        if index in demands:
            raise FedgenError(f"The column {names[index]!r} is fixed twice.")
        column = schema.columns[index]
        choices = _choices_in(column, value) if as_text else value
        choices = list(choices) if pd.api.types.is_list_like(choices) else [choices]
        if not choices:
            raise FedgenError(f"The list of values for {column.name!r} is empty.")
        spans = [span for choice in choices for span in _spans(column, choice)]
        demands[index] = Demand(column, _merged(spans))
    return demands


def _choices_in(column: Column, text: str) -> list[str | slice]:
    """`F,X` is a list and `40..65` a range, unless a category is really spelled so."""
    if not isinstance(column, NumberColumn):
        is_one = isinstance(column, CategoryColumn) and tidy(text) in column.values
        return [text] if is_one else [*text.split(",")]
    if re.search(r"\d,0\d\d(?!\d)", text):
        raise FedgenError(f"In {text!r} a comma parts the values of a list. Write 1000 for 1,000.")
    parts = (part.strip().partition("..") for part in text.split(","))
    return [slice(low or None, high or None) if dots else low for low, dots, high in parts]


def _merged(spans: list[Span]) -> list[Span]:
    """A value that is asked for twice must not be twice as likely."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and merged[-1].code == span.code and not span.low > merged[-1].high:
            merged[-1] = merged[-1]._replace(high=max(merged[-1].high, span.high))
        else:
            merged.append(span)
    return merged


def _spans(column: Column, value: Any) -> list[Span]:
    if pd.api.types.is_list_like(value):
        raise FedgenError(f"The list of values for {column.name!r} holds another list.")
    if not isinstance(value, slice) and (pd.isna(value) or value == ""):
        if not column.counts[column.missing]:
            raise FedgenError(f"The column {column.name!r} is never empty in the sites' rows.")
        return [Span(column.missing)]
    if isinstance(column, NumberColumn):
        return _range(column, value) if isinstance(value, slice) else [_number(column, value)]
    if not isinstance(column, CategoryColumn):
        raise FedgenError(f"The column {column.name!r} holds placeholders, so it cannot be fixed.")
    if isinstance(value, slice):
        raise FedgenError(f"The column {column.name!r} holds categories. Give a list, not a range.")
    return [Span(_category(column, tidy(spelled(value))))]


def _category(column: CategoryColumn, text: str) -> int:
    text = other_spellings([text], column.values).get(text, text)
    if text in column.values:
        return column.values.index(text)
    close = difflib.get_close_matches(text, column.values, n=1)
    known = ", ".join(map(repr, column.values[:20])) + (", ..." if column.missing > 20 else "")
    hint = f"Did you mean {close[0]!r}?" if close else f"It has: {known or 'no value at all'}."
    raise FedgenError(f"The model has no value {text!r} in the column {column.name!r}. {hint}")


def _number(column: NumberColumn, value: Any) -> Span:
    number = _parsed(column, value)
    code = int(column.positions(np.array([number]))[0])
    low, high = column.lows[code], column.highs[code]
    nearest = float(on_grid(np.array([number]), column.step).clip(low, high)[0])
    # Past 2^53 a float is only near the integer that was asked for.
    is_whole = column.kind == "integer" and str(value).removeprefix("-").isdecimal()
    is_met = int(value) == nearest if is_whole else math.isclose(nearest, number, rel_tol=1e-15)
    if is_met and column.counts[code]:
        return Span(code, nearest, nearest)
    raise FedgenError(
        f"The model has no value {value} {_extent(column)} "
        f"The nearest is {_shown(column, nearest)}."
    )


def _range(column: NumberColumn, ends: slice) -> list[Span]:
    if ends.step is not None:
        raise FedgenError(f"A range of {column.name!r} takes no step. Give a list of the values.")
    low = column.lows[0] if ends.start is None else _parsed(column, ends.start)
    high = column.highs[-1] if ends.stop is None else _parsed(column, ends.stop)
    if column.kind == "date" and _WHOLE_DAY.fullmatch(str(ends.stop)):
        high += DAY - 0.001  # All of the last day.
    first, last = on_grid(np.array([low, high]), column.step)
    inward = np.array([first + column.step * (first < low), last - column.step * (last > high)])
    low, high = on_grid(inward, column.step).tolist()
    bins = enumerate(zip(column.lows, column.highs, strict=True))
    spans = [Span(code, max(low, first), min(high, last)) for code, (first, last) in bins]
    if spans := [span for span in spans if span.low <= span.high and column.counts[span.code]]:
        return spans
    asked = "..".join(spelled(end) for end in (ends.start, ends.stop))
    raise FedgenError(f"The model has no value in the range {asked} {_extent(column)}")


def _extent(column: NumberColumn) -> str:
    first, last = _shown(column, column.lows[0]), _shown(column, column.highs[-1])
    return f"in the column {column.name!r}, which runs from {first} to {last}."


def _shown(column: NumberColumn, number: float) -> str:
    return spelled(column.from_numbers(np.array([number]))[0].item())


def _parsed(column: NumberColumn, value: Any) -> float:
    try:
        if column.kind == "date":
            number = float(as_numbers(_moment(str(value)))[0])
        else:
            number = float(str(value))  # Through text, so that a float32 0.1 is 0.1.
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        expected = "a date such as 2024-01-31" if column.kind == "date" else "a number"
        raise FedgenError(f"The column {column.name!r} takes {expected}, not {value!r}.")
    return number


def _moment(text: str) -> pd.Series:
    try:
        return pd.Series([pd.to_datetime(text, format="ISO8601")])
    except pd.errors.OutOfBoundsDatetime:  # Nanoseconds do not reach 9999-12-31.
        return pd.Series([pd.Timestamp(text).tz_localize(None)], dtype="datetime64[us]")
