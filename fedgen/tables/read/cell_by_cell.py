"""Reads each cell by itself, because one row can tip the reader's guess about a whole column."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, time

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.tables.read import Kind, Table, clocks, dates, numbers
from fedgen.tables.read.cells import as_text, is_typed_as, means_missing
from fedgen.tables.read.columns import CLOCKS
from fedgen.tables.read.dates import DAY
from fedgen.tables.read.parsing import Cells

# What a cell can look like: the kind that it speaks for, and the step that its values take.
LOOKS: list[tuple[Kind, float]] = [
    ("empty", 0),
    ("category", 0),
    ("date", DAY),
    ("date", 1),
    ("integer", 1),
    *(("number", float(f"1e-{decimals}")) for decimals in (1, 2, 3, 4, 6, 9)),
    # New looks come last, because a site may have stored its counts of the earlier ones.
    *((kind, step) for kind in CLOCKS for step in (60, 1)),
]
_WHOLE = re.compile(r"^(\d+)\.0$")


def looks(table: Table, name: str) -> np.ndarray:
    """How many rows have each of `LOOKS`."""
    text = as_text(raw_cells(table).frame[name])
    codes = np.array([*(LOOKS.index(_look(value)) for value in text.cat.categories), 0])
    return np.bincount(codes[text.cat.codes.to_numpy()], minlength=len(LOOKS))


def read(table: Table, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    """A cell that is not of its column's kind counts as missing."""
    return pd.DataFrame(
        {name: _column(raw_cells(table), table.column(name), kind) for name, kind in kinds.items()}
    )


def raw_cells(table: Table) -> Cells:
    if table.cells is None or not len(table.cells.frame.columns):
        raise FedgenError("Under privacy=dp a site's table must be one file, not a folder of them.")
    return table.cells


def _column(cells: Cells, name: str, kind: Kind) -> pd.Series:
    column = cells.frame[name]
    if kind in ("category", "id"):
        text, declared = as_text(column), cells.spec(name).values or ()
        # pandas writes 10 as 10.0 in a column that has gaps.
        values = [v if v in declared else _WHOLE.sub(r"\1", v) for v in text.cat.categories]
        return pd.Series(np.array([*values, None], dtype=object)[text.cat.codes.to_numpy()])
    if kind == "empty" or is_typed_as(column, kind):
        return cells.read(name, kind)
    column, spec = as_text(column), cells.spec(name)
    if spec.kind is None:
        unfit = [text for text in column.cat.categories if not _fits(text, kind)]
    elif kind == "date" and spec.format is None:
        # Other runs of digits would take their form from the whole column.
        unfit = [t for t in column.cat.categories if dates.digit_form([t]) and not _is_date(t)]
    else:
        unfit = []
    column = column.cat.remove_categories(unfit)
    return replace(cells, frame=cells.frame.assign(**{name: column})).read(name, kind)


def _fits(text: str, kind: Kind) -> bool:
    if kind in CLOCKS:
        return clocks.READERS[kind](text) is not None
    return _is_date(text) if kind == "date" else numbers.is_number(_uncensored(text))


def _is_date(text: str) -> bool:
    return dates.is_date(text) or dates.digit_form([text]) == "%Y%m%d"


def _uncensored(text: str) -> str:
    return numbers.limit_of(text) or text


def _look(text: str) -> tuple[Kind, float]:
    if means_missing(text):
        return "empty", 0
    if _is_date(text):
        moment: datetime = next(filter(None, (read(text) for read in dates.READERS.values())))
        return "date", DAY if moment.time() == time() else 1
    for kind in CLOCKS:
        if ":" in text and (length := clocks.READERS[kind](text)) is not None:
            return kind, 1 if length.total_seconds() % 60 else 60
    text = _uncensored(text)
    readings = [value for read in numbers.READERS.values() if (value := read(text)) is not None]
    if not readings or numbers.is_code(text):
        return "category", 0
    # Of 1.234 and 1234 the finer, so that no digit is lost.
    number = min(readings, key=abs)
    for kind, step in LOOKS:
        if kind in ("integer", "number") and round(number, round(-np.log10(step))) == number:
            return kind, step
    return "number", 1e-9
