"""From what a user fixes in `where` to a code of each of those columns."""

import difflib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.runs.trained import Where
from fedgen.tables.read.cells import spelled
from fedgen.tables.read.columns import find_column, tidy
from fedgen.tables.read.spellings import other_spellings
from fedgen.tables.schema.columns import CategoryColumn, Column, NumberColumn, as_numbers
from fedgen.tables.schema.rounding import on_grid
from fedgen.tables.schema.schema import TableSchema


class Demand(NamedTuple):
    code: int
    number: float = math.nan  # which of its bin's values


def read_where(schema: TableSchema, where: Where) -> dict[int, Demand]:
    """By the column's index."""
    if not isinstance(where, Mapping | None):
        raise FedgenError(f"`where` maps columns to values, as in {{'sex': 'F'}}, not {where!r}.")
    names = list(schema.column_kinds)
    demands: dict[int, Demand] = {}
    for name, value in (where or {}).items():
        index = names.index(find_column(str(name), names, "The model"))
        if index in demands:
            raise FedgenError(f"The column {names[index]!r} is fixed twice.")
        demands[index] = _demand(schema.columns[index], value)
    return demands


def _demand(column: Column, value: Any) -> Demand:
    if pd.api.types.is_list_like(value):
        raise FedgenError(f"Fix {column.name!r} to one value, not to {value!r}.")
    if pd.isna(value) or value == "":
        if not column.counts[column.missing]:
            raise FedgenError(f"The column {column.name!r} is never empty in the sites' rows.")
        return Demand(column.missing)
    if isinstance(column, CategoryColumn):
        return Demand(_category(column, tidy(spelled(value))))
    if isinstance(column, NumberColumn):
        return _number(column, value)
    raise FedgenError(f"The column {column.name!r} holds placeholders, so it cannot be fixed.")


def _category(column: CategoryColumn, text: str) -> int:
    text = other_spellings([text], column.values).get(text, text)
    if text in column.values:
        return column.values.index(text)
    close = difflib.get_close_matches(text, column.values, n=1)
    known = ", ".join(map(repr, column.values[:20])) + (", ..." if column.missing > 20 else "")
    hint = f"Did you mean {close[0]!r}?" if close else f"It has: {known or 'no value at all'}."
    raise FedgenError(f"The model has no value {text!r} in the column {column.name!r}. {hint}")


def _number(column: NumberColumn, value: Any) -> Demand:
    number = _parsed(column, value)
    code = int(column.positions(np.array([number]))[0])
    low, high = column.lows[code], column.highs[code]
    nearest = float(on_grid(np.array([number]), column.step).clip(low, high)[0])
    # Past 2^53 a float is only near the integer that was asked for.
    is_whole = column.kind == "integer" and str(value).removeprefix("-").isdecimal()
    is_met = int(value) == nearest if is_whole else math.isclose(nearest, number, rel_tol=1e-15)
    if is_met and column.counts[code]:
        return Demand(code, nearest)
    first, last, near = (
        spelled(shown.item())
        for shown in column.from_numbers(np.array([column.lows[0], column.highs[-1], nearest]))
    )
    raise FedgenError(
        f"The model has no value {value} in the column {column.name!r}, which runs from {first} "
        f"to {last}. The nearest is {near}."
    )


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
