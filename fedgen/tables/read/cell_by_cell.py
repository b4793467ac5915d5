"""Reads each cell by itself, because one row can tip the reader's guess about a whole column.

A cell's value follows from its text, the declarations, and the file's `Spelling`.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.learning.schema import NoisyVotes
from fedgen.tables.kinds import (
    CATEGORY,
    EMPTY,
    NUMBER,
    Kind,
    OrderedKind,
    RawColumn,
    Spelling,
    all_kinds,
)
from fedgen.tables.kinds.base import Reader
from fedgen.tables.read import Table
from fedgen.tables.read.parsing import TYPED, Cells
from fedgen.tables.read.specs import ColumnSpec
from fedgen.text import dates, numbers
from fedgen.text.cells import (
    as_text,
    by_row,
    is_sheet_error,
    is_text,
    means_missing,
)
from fedgen.text.spellings import canonical

_ORDERED = [kind for kind in all_kinds() if isinstance(kind, OrderedKind)]
# What a cell can vote for: a kind, and the coarsest step that the cell lies on.
BALLOT: list[tuple[Kind, float]] = [
    (EMPTY, 0),
    (CATEGORY, 0),
    *((kind, step) for kind in _ORDERED for step in kind.voted_steps),
]
# Cells with this vote or an earlier one may be categories.
TEXT = BALLOT.index((CATEGORY, 0))
_VOTES = [*numbers.READERS, *dates.READERS, "like its header"]
_SURE = 5


def spelling_of(table: Table, noisy: NoisyVotes) -> Spelling:
    """From the cells that can be read in one way only, or else from the delimiter."""
    *votes, like_header = noisy(partial(_votes, table))
    if like_header > _SURE and _delimiter(table) != TYPED:
        raise FedgenError(
            f"{table.origin} seems to have no header, since many cells repeat its first line. "
            "Put a line of column names above it, or list those columns in data.columns."
        )
    return _voted_spelling(table, *votes)


def exact_spelling(table: Table) -> Spelling:
    """For rows that stay with their owner. A single cell that reads in one way only decides."""
    *votes, _ = 4 * _SURE * _votes(table)
    return _voted_spelling(table, *votes)


def _voted_spelling(
    table: Table, point: float, comma: float, day_first: float, month_first: float
) -> Spelling:
    has_commas = comma > point if abs(comma - point) > _SURE else _delimiter(table) == ";"
    return Spelling(
        "decimal-comma" if has_commas else "decimal-point",
        "%m/%d/%Y" if month_first > day_first else "%d/%m/%Y",
    )


def kind_votes(table: Table, name: str, spelling: Spelling) -> np.ndarray:
    """Returns each row's index in `BALLOT`."""
    text, column = _text(table, name), _raw_column(table, name)
    # In a column that is declared to hold numbers, 20240131 is one.
    is_numeric = column.declared is not None and column.declared.is_numeric
    kinds = [kind for kind in _ORDERED if not (is_numeric and kind.is_date)]
    readers = {kind: kind.cell_reader(column, spelling, is_agreed=False) for kind in kinds}
    found = [BALLOT.index(_vote(value, readers)) for value in text.cat.categories]
    return np.array([*found, 0])[text.cat.codes.to_numpy()]


def read(table: Table, kinds: Mapping[str, Kind], spelling: Spelling) -> pd.DataFrame:
    """A cell that is not of its column's kind counts as missing."""
    return pd.DataFrame(
        {name: _column(table, name, kind, spelling) for name, kind in kinds.items()}
    )


def read_column(cells: Cells, name: str, kind: Kind | None) -> pd.Series:
    """For a site's dictionary, which is applied before any vote. Undeclared cells are numbers."""
    table = Table(cells.frame, dict.fromkeys(cells.frame, CATEGORY), cells=cells)
    declared = cells.spec(name).read_as
    spelling = Spelling("decimal-comma" if cells.delimiter == ";" else "decimal-point")
    return _column(
        table, name, kind or (declared if declared and declared.is_ordered else NUMBER), spelling
    )


def _column(table: Table, name: str, kind: Kind, spelling: Spelling) -> pd.Series:
    text = _text(table, name)
    texts = text.cat.categories.tolist()
    if isinstance(kind, OrderedKind):
        read_cell = kind.cell_reader(_raw_column(table, name), spelling, is_agreed=True)
        return by_row(text, kind.series(list(map(read_cell, texts))))
    declared = _spec(table, name).values or ()
    spelled = [v if v in declared else None if is_sheet_error(v) else canonical(v) for v in texts]
    return by_row(text, pd.Series(spelled, dtype=object))


def _vote(text: str, readers: Mapping[OrderedKind, Reader]) -> tuple[Kind, float]:
    if means_missing(text):
        return EMPTY, 0
    for kind, read_cell in readers.items():
        if (step := kind.vote(text, read_cell)) is not None:
            return kind, step
    return CATEGORY, 0


def _votes(table: Table) -> np.ndarray:
    """For each of `_VOTES`, the rows with such a cell. Each row spreads a norm of 1 over them."""
    cast = np.zeros((len(table), len(_VOTES)), bool)
    for name in table.kinds:
        text, spec = _text(table, name), _spec(table, name)
        if (spec.kind is None or spec.kind.is_ordered) and not spec.format:
            by_text = [_speaks_for(value) for value in text.cat.categories]
            cast[:, :-1] |= np.array([*by_text, [False] * 4])[text.cat.codes.to_numpy()]
        if spec == ColumnSpec():
            cast[:, -1] |= (text == name).to_numpy()
    return (cast / np.sqrt(cast.sum(1, keepdims=True).clip(min=1))).sum(0)


def _speaks_for(text: str) -> list[bool]:
    if text.isdigit():
        return [False] * 4
    point, comma = (read(text) is not None for read in numbers.READERS.values())
    day, month = (not point and read(text) is not None for read in dates.READERS.values())
    return [point > comma, comma > point, day > month, month > day]


def _raw(table: Table, name: str) -> pd.Series:
    return table.raw_cells(table.column(name))


def _raw_column(table: Table, name: str) -> RawColumn:
    spec, cells = _spec(table, name), _raw(table, name)
    stores_numbers = _delimiter(table) == TYPED or not is_text(cells)
    return RawColumn(
        name, table.origin, cells, spec.kind, spec.format, stores_numbers=stores_numbers
    )


def _text(table: Table, name: str) -> pd.Series:
    return as_text(_raw(table, name))


def _spec(table: Table, name: str) -> ColumnSpec:
    return table.cells.spec(name) if table.cells else ColumnSpec()


def _delimiter(table: Table) -> str:
    return table.cells.delimiter if table.cells else TYPED
