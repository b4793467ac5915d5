"""From a file's cells to the values of a column, given its kind."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.kinds import Kind, OrderedKind, RawColumn
from fedgen.tables.kinds.base import Reader
from fedgen.tables.kinds.category import separator_in
from fedgen.tables.read.specs import ColumnSpec
from fedgen.text import dates, numbers
from fedgen.text.cells import (
    as_text,
    by_row,
    is_sheet_error,
    is_text,
    means_missing,
)
from fedgen.text.dtype_names import categorical
from fedgen.text.headers import MAX_CATEGORIES, column_key
from fedgen.text.spellings import unified

_SAMPLE, _UNIT_SAMPLE = 2_000, 50
# The `delimiter` of a file that stores numbers as such.
TYPED = ""


@dataclass(frozen=True)
class Cells:
    """A table as its source gave it. See `cells.py` for the columns of `frame`."""

    frame: pd.DataFrame
    origin: str
    specs: Mapping[str, ColumnSpec] = field(default_factory=dict)
    # Each row's line in a text file, or its row in a sheet.
    lines: np.ndarray | None = None
    delimiter: str = ","
    # By `column_key`, the levels of ordered categoricals.
    orders: Mapping[str, list[str]] = field(default_factory=dict)
    # Whether a bad cell is missing even in a column whose kind is not declared.
    is_lenient: bool = False

    def spec(self, name: str) -> ColumnSpec:
        return self.specs.get(column_key(name), ColumnSpec())

    def column(self, name: str, dtype: str | None = None) -> RawColumn:
        """`dtype` is the one that a DataFrame or a typed file had."""
        spec, cells = self.spec(name), self.frame[name]
        return RawColumn(
            name,
            self.origin,
            cells,
            declared=spec.kind,
            format=spec.format,
            has_bounds=(spec.min, spec.max) != (None, None),
            is_categorical=categorical(dtype) is not None,
        )

    def read(self, name: str, kind: Kind) -> pd.Series:
        cells = self.frame[name]
        if kind.is_dropped or kind.is_empty:
            return pd.Series(np.full(len(cells), None))
        if not isinstance(kind, OrderedKind):
            return self._read_text(name, as_text(cells), kind)
        if kind.is_typed(cells):
            return cells
        column = replace(self.column(name), cells=as_text(cells))
        return by_row(column.cells, kind.read(column, partial(self._read_all, column, kind)))

    def texts(self, name: str) -> list[str]:
        """The distinct ones, or none if the column is typed."""
        cells = self.frame[name]
        return cells.cat.categories.tolist() if is_text(cells) else []

    def marks(self, name: str, kind: Kind) -> pd.Series | None:
        """What a cell says beside its value: a censored number's text, or a date's UTC offset."""
        if not kind.is_ordered:
            return None
        column = self.column(name)
        marks = [kind.ordered.mark_of(text, column) for text in column.texts]
        return by_row(self.frame[name], pd.Series(marks, dtype=object)) if any(marks) else None

    def unit(self, name: str) -> str | None:
        """What most of a numeric column's values are written with."""
        texts = self.texts(name)
        sample = texts[:: max(1, len(texts) // _UNIT_SAMPLE)]
        found = Counter(unit for text in sample for unit in numbers.units([text]))
        return next((unit for unit, n in found.most_common(1) if 2 * n >= len(sample)), None)

    def _read_text(self, name: str, cells: pd.Series, kind: Kind) -> pd.Series:
        texts = cells.cat.categories.tolist()
        if kind.is_category and len(texts) > MAX_CATEGORIES and not separator_in(self.column(name)):
            raise FedgenError(
                f"Column {name!r} of {self.origin} has {len(texts):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Give it `kind: id` or `kind: drop` in data.columns."
            )
        declared = self.spec(name).values or ()
        values = [
            None if is_sheet_error(text) and text not in declared else text
            for text in unified(texts, declared)
        ]
        return by_row(cells, pd.Series(values, dtype=object))

    def _read_all(
        self, column: RawColumn, kind: OrderedKind, readers: Mapping[str, Reader], texts: list[str]
    ) -> list[Any]:
        readings = _best_readings(readers, texts)
        values = readings[self._choose(column.name, column.cells, readings)]
        if unread := [i for i, v in enumerate(values) if v is None and not kind.is_blank(texts[i])]:
            self._report_unread(column.name, column.cells, unread, kind)
        return values

    def _choose(self, name: str, cells: pd.Series, readings: dict[str, list[Any]]) -> str:
        """Between 1.234 and 1234, or 1 February and 2 January."""
        if len(readings) == 1:
            return next(iter(readings))
        first, second = readings.values()
        index = next(i for i, value in enumerate(first) if value != second[i])
        text = cells.cat.categories[index]
        if "decimal-point" in readings:
            # Semicolons are the mark of places where 1.234 may be a thousand and more.
            is_plain = self.delimiter == "," or (self.delimiter != ";" and "." in text)
            usual = {"decimal-point"} if is_plain else set()
        else:
            usual = {"%d/%m/%Y"} if "." in text[:3] else set()
        for hint in ({self.spec(name).format}, self._formats_in_use, usual):
            if len(chosen := readings.keys() & hint) == 1:
                return chosen.pop()
        either = " or ".join(str(v[index]).removesuffix(" 00:00:00") for v in (first, second))
        formats = " or ".join(f"`format: '{spelling}'`" for spelling in readings)
        raise FedgenError(
            f"{self._locate(name, cells, index)} could be {either}. "
            f"Give the column {formats} in data.columns."
        )

    @cached_property
    def _formats_in_use(self) -> set[str]:
        """What the columns that can be read in only one way say about the file."""
        found: set[str] = set()
        for name in self.frame:
            texts = [text for text in self.texts(name)[:_SAMPLE] if not means_missing(text)]
            for readers in (numbers.READERS, dates.READERS):
                fit = [key for key, read in readers.items() if None not in map(read, texts)]
                found.update(fit if len(fit) == 1 else ())
        return found

    def _report_unread(
        self, name: str, cells: pd.Series, unread: list[int], kind: OrderedKind
    ) -> None:
        rows = int(cells.cat.codes.isin(unread).sum())
        noun = kind.noun
        if self.is_lenient or (self.spec(name).kind is not None and rows <= cells.count() / 2):
            log.warning(
                "Column %r of %s: %d cells are not a %s, and count as missing.",
                *(name, self.origin, rows, noun),
            )
            return
        cure = (
            "Check the column's kind and format in data.columns."
            if self.spec(name).kind
            else f"Correct it, or in data.columns give the column `kind: {kind}` "
            "(such cells then count as missing) or `kind: category`."
        )
        raise FedgenError(
            f"{self._locate(name, cells, unread[0])} cannot be read as a {noun} like the rest of "
            f"the column ({rows} of {cells.count()} cells cannot). {cure}"
        )

    def _locate(self, name: str, cells: pd.Series, index: int) -> str:
        row = int((cells.cat.codes == index).to_numpy().argmax())
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.origin}, {place}, column {name!r}: {cells.cat.categories[index][:40]!r}"


def _best_readings(readers: Mapping[str, Reader], texts: list[str]) -> dict[str, list[Any]]:
    """Returns, by format, the different readings that make sense of the most texts."""
    readings = {pattern: [read(text) for text in texts] for pattern, read in readers.items()}
    fewest_gaps = min(values.count(None) for values in readings.values())
    best: dict[str, list[Any]] = {}
    for pattern, values in readings.items():
        if values.count(None) == fewest_gaps and values not in best.values():
            best[pattern] = values
    return best
