"""From the values, lists and ranges that a user gives in `where` to conditions on columns."""

import difflib
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from fedgen.errors import FedgenError
from fedgen.runs.trained import Where
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.models.conditions import Condition
from fedgen.tables.recodings.calendar import Calendar
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.schema import TableSchema
from fedgen.text import clocks
from fedgen.text.cells import spelled
from fedgen.text.dates import DAY
from fedgen.text.headers import find_column, tidy
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import on_grid
from fedgen.text.spellings import other_spellings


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

    @property
    def narrowed(self) -> Column:
        """For numbers, the column with only the allowed spans as its bins."""
        spans = [span for span in self.spans if span.code != self.column.missing]
        if not isinstance(self.column, NumberColumn) or not spans:
            return self.column
        _, lows, highs = zip(*spans, strict=True)
        return self.column.model_copy(update={"lows": lows, "highs": highs})

    def is_met(self, cells: pd.Series) -> np.ndarray:
        codes, allowed = [span.code for span in self.spans], self.narrowed
        if not isinstance(allowed, NumberColumn):
            return np.isin(allowed.encode(cells), codes)
        numbers = as_numbers(cells)
        # A time is kept to the microsecond, which its number of seconds may miss.
        is_inside = abs(allowed.clipped(numbers) - numbers) <= allowed.kind.tolerance
        is_inside &= codes != [self.column.missing]
        return np.where(np.isnan(numbers), self.column.missing in codes, is_inside)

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
    columns, names = schema.by_name, [column.name for column in schema.columns]
    asked: dict[str, Any] = {}
    for typed_name, value in (where or {}).items():
        name = find_column(str(typed_name), schema.column_kinds, "The model")
        if name in asked:
            raise FedgenError(f"The column {name!r} is fixed twice.")
        asked[name] = _choices_in(columns[name], value) if as_text else value
    for recoding in schema.recodings:
        asked = recoding.rewrite_where(asked, columns)
    demands = {name: _demand(columns[name], value) for name, value in asked.items()}
    for step in schema.recodings:
        if isinstance(step, Combination) and step.is_synonym and step.sources[1] in demands:
            demands[step.sources[0]] = _by_key(step, demands, columns)
            del demands[step.sources[1]]
        elif isinstance(step, Calendar) and step.column in demands:
            demands |= _by_calendar(step, demands[step.column], columns)
    return {names.index(name): demand for name, demand in demands.items()}


def _demand(column: Column, value: Any) -> Demand:
    choices = list(value) if pd.api.types.is_list_like(value) else [value]
    if not choices:
        raise FedgenError(f"The list of values for {column.name!r} is empty.")
    return Demand(column, _merged([span for choice in choices for span in _spans(column, choice)]))


def _by_key(
    lookup: Combination, demands: Mapping[str, Demand], columns: Mapping[str, Column]
) -> Demand:
    """The model does not see a label that is only another name for a code."""
    (key, label), (entries, _) = lookup.sources, lookup.entries(columns)
    is_met = demands[label].is_met(entries[1])
    if key in demands:
        is_met &= demands[key].is_met(entries[0])
    if not is_met.any():
        raise FedgenError(f"By the rule {lookup.rule!r}, no row has what you asked for.")
    return _demand(columns[key], entries[0][is_met])


def _by_calendar(
    calendar: Calendar, dates: Demand, columns: Mapping[str, Column]
) -> dict[str, Demand]:
    """The other columns follow the weekday or the hour, which a date's own bins do not tell."""
    if any(span.code == dates.column.missing for span in dates.spans):
        return {}
    _, lows, highs = zip(*dates.spans, strict=True)
    labels = calendar.parts_within(lows, highs, columns)
    demands = {name: _demand(columns[name], wanted) for name, wanted in labels.items()}
    clock = columns.get(calendar.name("time of day"))
    if clock is not None and lows[0] // DAY == highs[-1] // DAY:
        ends = (
            clocks.written(timedelta(seconds=end % DAY), "H:MM:SS", 3)
            for end in (lows[0], highs[-1])
        )
        with suppress(FedgenError):  # No row has such an hour, so it tells nothing.
            demands[clock.name] = _demand(clock, slice(*ends))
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
        if isinstance(value, slice):
            return _range(column, value)
        first = _parsed(column, value)
        if column.kind.range_end(str(value), first) - first > column.step:
            return _range(column, slice(value, value))
        return [_number(column, value)]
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
    is_whole = column.kind.is_whole and str(value).removeprefix("-").isdecimal()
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
    high = column.kind.range_end(str(ends.stop), high)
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
    return column.kind.label(number)


def _parsed(column: NumberColumn, value: Any) -> float:
    try:
        # Through text, so that a float32 0.1 is 0.1.
        number = column.kind.where_number(str(value), column.form)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise FedgenError(f"The column {column.name!r} takes {column.kind.example}, not {value!r}.")
    return number
