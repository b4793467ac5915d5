"""From a file's cells to the values of a column, given its kind."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.read import clocks, dates, numbers, tags
from fedgen.tables.read.cells import (
    as_text,
    by_row,
    is_sheet_error,
    is_text,
    is_typed_as,
    means_missing,
)
from fedgen.tables.read.columns import CLOCKS, MAX_CATEGORIES, NUMERIC, Kind, column_key
from fedgen.tables.read.identifiers import header_words
from fedgen.tables.read.specs import ColumnSpec
from fedgen.tables.read.spellings import unified

Reader = Callable[[str], Any]
_SAMPLE, _UNIT_SAMPLE = 2_000, 50
BIRTH_HEADER = re.compile(r"(?!.*\b(expected|estimated|due)\b).*\b(dob\b|birth|born\b|geburt)")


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

    def read(self, name: str, kind: Kind) -> pd.Series:
        cells = self.frame[name]
        if kind in ("drop", "empty"):
            return pd.Series(np.full(len(cells), None))
        if kind in ("category", "id"):
            return self._read_text(name, as_text(cells), kind)
        if is_typed_as(cells, kind):
            return cells
        return self._read_ordered(name, as_text(cells), kind)

    def texts(self, name: str) -> list[str]:
        """The distinct ones, or none if the column is typed."""
        cells = self.frame[name]
        return cells.cat.categories.tolist() if is_text(cells) else []

    def marks(self, name: str, kind: Kind) -> pd.Series | None:
        """What a cell says beside its value: a censored number's text, or a date's UTC offset."""
        texts = self.texts(name)
        if kind == "date":
            marks = list(map(dates.offset_of, texts))
        elif kind in NUMERIC and not self.spec(name).kind:
            marks = [None if numbers.limit_of(text) is None else text for text in texts]
        else:
            return None
        return by_row(self.frame[name], pd.Series(marks, dtype=object)) if any(marks) else None

    def separator(self, name: str) -> str | None:
        """What stands between the tags, if the column's cells are sets."""
        spec = self.spec(name)
        if spec.kind == "set":
            return spec.format or tags.separator_of(self.texts(name), is_declared=True)
        return None if spec.kind else tags.separator_of(self.texts(name), is_declared=False)

    def unit(self, name: str) -> str | None:
        """What most of a numeric column's values are written with."""
        texts = self.texts(name)
        sample = texts[:: max(1, len(texts) // _UNIT_SAMPLE)]
        found = Counter(unit for text in sample for unit in numbers.units([text]))
        return next((unit for unit, n in found.most_common(1) if 2 * n >= len(sample)), None)

    def _read_text(self, name: str, cells: pd.Series, kind: Kind) -> pd.Series:
        texts = cells.cat.categories.tolist()
        if kind == "category" and len(texts) > MAX_CATEGORIES and not self.separator(name):
            raise FedgenError(
                f"Column {name!r} of {self.origin} has {len(texts):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Give it `kind: id` or `kind: drop` in data.columns."
            )
        declared = self.spec(name).values or ()
        values = [
            None if is_sheet_error(text) and text not in declared else text
            for text in unified(texts, declared)
        ]
        return pd.Series(np.array([*values, None], dtype=object)[cells.cat.codes.to_numpy()])

    def _read_ordered(self, name: str, cells: pd.Series, kind: Kind) -> pd.Series:
        texts = cells.cat.categories.tolist()
        if kind in NUMERIC and not self.spec(name).kind:
            texts = [text if (n := numbers.limit_of(text)) is None else n or "NA" for text in texts]
        if kind in NUMERIC and (plain := numbers.plain_numbers(texts)) is not None:
            return by_row(cells, plain)
        if kind in NUMERIC and len(units := numbers.units(texts)) > 1:
            mixes = f"Column {name!r} of {self.origin} mixes {' and '.join(sorted(units))}."
            if not self.spec(name).kind:
                raise FedgenError(
                    f"{mixes} Convert it to one unit, or give it `kind: category` in data.columns."
                )
            log.warning("%s The units are dropped, and nothing is converted.", mixes)
        readings = self._readings(name, texts, kind)
        values = readings[self._choose(name, cells, readings)]
        is_blank = dates.is_blank if kind == "date" else means_missing
        if unread := [i for i, v in enumerate(values) if v is None and not is_blank(texts[i])]:
            self._report_unread(name, cells, unread, kind)
        if kind in CLOCKS:
            return by_row(cells, clocks.clock_series(values))
        if kind in NUMERIC:
            return by_row(cells, numbers.number_series(values))
        if BIRTH_HEADER.match(header_words(name)):
            values = list(map(dates.as_birth, texts, values))
        if not self.spec(name).format and dates.seem_year_first(texts):
            log.warning(
                "Column %r of %s is read with the year last. If the year comes first, give it "
                "a format such as `format: '%%y-%%m-%%d'` in data.columns.",
                *(name, self.origin),
            )
        return by_row(cells, dates.date_series(values))

    def _readings(self, name: str, texts: list[str], kind: Kind) -> dict[str, list[Any]]:
        """By format, the different readings that make sense of the most values."""
        readers: Mapping[str, Reader] = dates.READERS if kind == "date" else numbers.READERS
        declared = self.spec(name).format or ""
        if kind == "date" and "%" in declared:
            readers = {declared: dates.declared_reader(declared)}
        elif kind == "date" and (form := dates.digit_form(texts)):
            readers = {form: dates.digit_reader(form)}
        elif kind == "time" and clocks.digit_form([t for t in texts if not means_missing(t)]):
            readers = {kind: clocks.read_digits}
        elif kind in CLOCKS:
            readers = {kind: clocks.READERS[kind]}
        best: dict[str, list[Any]] = {}
        for spelling, read in readers.items():
            values = [read(text) for text in texts]
            gaps, fewest = values.count(None), next(iter(best.values()), values).count(None)
            if gaps < fewest:
                best = {}
            if gaps <= fewest and values not in best.values():
                best[spelling] = values
        return best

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

    def _report_unread(self, name: str, cells: pd.Series, unread: list[int], kind: Kind) -> None:
        rows = int(cells.cat.codes.isin(unread).sum())
        noun = "number" if kind in NUMERIC else kind
        if self.is_lenient or (self.spec(name).kind is not None and rows <= cells.count() / 2):
            log.warning(
                "Column %r of %s: %d cells are not a %s, and count as missing.",
                *(name, self.origin, rows, noun),
            )
            return
        cure = (
            "Check the column's kind and format in data.columns."
            if self.spec(name).kind
            else f"Correct it, or in data.columns give the column `kind: {noun}` "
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
