"""Rows of a table, with each column parsed as its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fedgen.data.identity import Identity
from fedgen.data.rows import Strata
from fedgen.errors import FedgenError
from fedgen.tables.kinds import Kind
from fedgen.tables.read.mismatches import Reading, shared_kind
from fedgen.tables.read.parsing import Cells
from fedgen.text.cells import as_text, by_row, from_values, means_missing, spelled
from fedgen.text.headers import column_key, find_column

# A column of numbers or dates with more values than this is grouped into tenths.
_MAX_STRATA = 200


class Withheld(NamedTuple):
    """What is left of an identifier once its values are removed."""

    reading: Reading
    # By these a site notices if a model holds one of them.
    hashes: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    """`frame` holds text or None, float64 (Int64 where that would lose digits), and numpy times."""

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    # The pandas dtypes of a DataFrame or a Parquet file, so that output can look like it.
    dtypes: dict[str, str] = field(default_factory=dict)
    target: str | None = None
    cells: Cells | None = field(default=None, repr=False)
    # By `column_key`, what reading dropped: a number's unit, and that True was written TRUE.
    units: dict[str, str | None] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    # Also by `column_key`, the results of `Kind.form_of` and of `Cells.marks`.
    forms: dict[str, str] = field(default_factory=dict)
    marks: dict[str, pd.Series] = field(default_factory=dict)
    # Each row's person as a number, where a person may have several rows.
    people: np.ndarray | None = None
    identity: Identity = field(default_factory=Identity)
    # By `column_key`: the columns that the site does not record, the identifiers that it has
    # removed, and a `signature` of those that may be codes.
    absent: frozenset[str] = frozenset()
    withheld: dict[str, Withheld] = field(default_factory=dict)
    signatures: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def origin(self) -> str:
        return "the table" if self.cells is None else self.cells.origin

    def column(self, name: str) -> str:
        """The header that a user means by `name`."""
        return find_column(name, self.kinds, self.origin)

    def lacks(self, name: str, kind: Kind) -> bool:
        """Whether the site has nothing to tell of a column that is asked for as this kind."""
        key = column_key(name)
        return key in self.absent or (key in self.withheld and not kind.is_identifier)

    def raw_cells(self, name: str) -> pd.Series:
        """As the source gave them, or else made from the values."""
        return self._cells_of(name).frame[name]

    def key_cells(self, name: str) -> pd.Series:
        """As text, whatever the column's kind. NULL and the like are empty, and no one key."""
        cells = as_text(self.raw_cells(name))
        texts = [None if means_missing(text) else text for text in cells.cat.categories]
        return by_row(cells, pd.Series(texts, dtype=object)).rename(name)

    def reading(self, name: str) -> Reading:
        key = column_key(name)
        if key in self.withheld:
            return self.withheld[key].reading
        return Reading.of(
            self.frame[name],
            self.kinds[name],
            unit=self.units.get(key),
            form=self.forms.get(key),
            has_marks=key in self.marks,
        )

    def marks_of(self, name: str) -> pd.Series:
        return self.marks.get(column_key(name), pd.Series(np.full(len(self), None)))

    def take(self, indices: np.ndarray) -> Self:
        cells = self.cells and replace(
            self.cells,
            frame=self.cells.frame.take(indices).reset_index(drop=True),
            lines=None if self.cells.lines is None else self.cells.lines[indices],
        )
        frame = self.frame.take(indices).reset_index(drop=True)
        marks = {
            key: column_marks.take(indices).reset_index(drop=True)
            for key, column_marks in self.marks.items()
        }
        people = None if self.people is None else self.people[indices]
        return replace(self, frame=frame, cells=cells, marks=marks, people=people)

    def as_kinds(self, kinds: Mapping[str, Kind]) -> Self:
        """These columns, under these names and in this order, read again where a kind differs.

        Other columns are left out. One that no model reads, such as an identifier, may be absent.
        """
        by_key = {column_key(name): name for name in self.kinds}
        columns, found, marks = {}, {}, dict(self.marks)
        for name, kind in kinds.items():
            if column_key(name) not in by_key and not kind.is_modelled:
                columns[name] = pd.Series(np.full(len(self), None))
                continue
            found[name] = source = by_key.get(column_key(name)) or self.column(name)
            pair = {kind, self.kinds[source]}
            if not kind.is_dropped and (len(pair) == 1 or all(one.is_numeric for one in pair)):
                columns[name] = self.frame[source].reset_index(drop=True)
            else:
                raw = self._cells_of(source)
                columns[name] = raw.read(source, kind)
                if (own_marks := raw.marks(source, kind)) is not None:
                    marks[column_key(name)] = own_marks
        renamed = {source: name for name, source in found.items()}
        cells = self.cells and replace(
            self.cells, frame=self.cells.frame.filter(list(renamed)).rename(columns=renamed)
        )
        dtypes = {name: self.dtypes[old] for name, old in found.items() if old in self.dtypes}
        frame, target = pd.DataFrame(columns), renamed.get(self.target or "")
        return replace(
            self,
            frame=frame,
            kinds=dict(kinds),
            dtypes=dtypes,
            target=target,
            cells=cells,
            marks=marks,
        )

    def strata(self, by: str | None, rng: np.random.Generator) -> Strata:
        name = self.column(by) if by is not None else self.target or self._drawn_column(rng)
        values, kind = self.frame[name], self.kinds[name]
        if kind.is_dropped or kind.is_empty:
            raise FedgenError(f"partition.by={name}: that column is empty or dropped.")
        if kind.is_ordered and values.nunique() > _MAX_STRATA:
            tenths = np.ceil(values.rank(method="min", pct=True).astype("float64") * 10)
            codes, distinct = pd.factorize(tenths, sort=True)
            names = [f"tenth {tenth:02.0f}" for tenth in distinct]
        else:
            codes, distinct = pd.factorize(values, sort=True)
            names = [spelled(value) for value in distinct]
        if kind.is_identifier:  # The names reach the report.
            names = [f"group {number:0{len(str(len(names)))}}" for number in range(len(names))]
        if (codes < 0).any():
            codes, names = codes + 1, ["(missing)", *names]
        return Strata(codes.astype(np.int64), tuple(names))

    def _drawn_column(self, rng: np.random.Generator) -> str:
        categories = [name for name, kind in self.kinds.items() if kind.is_category]
        varied = [name for name in categories if self.frame[name].nunique() > 1]
        choices = varied or [name for name, kind in self.kinds.items() if kind.is_modelled]
        if not choices:
            raise FedgenError(f"{self.origin} has only identifiers and empty columns.")
        return choices[rng.integers(len(choices))]

    def _cells_of(self, name: str) -> Cells:
        if self.cells is not None and name in self.cells.frame:
            return self.cells
        return Cells(pd.DataFrame({name: from_values(self.frame[name])}), self.origin)


def stack(tables: Sequence[Table], origin: str) -> Table:
    """Several files with the same columns as one table, under the first one's headers."""
    first = tables[0]
    for table in tables[1:]:
        for name in table.kinds:
            first.column(name)
        if odd := table.absent ^ first.absent:
            raise FedgenError(
                f"Only one of {first.origin} and {table.origin} records {min(odd)!r}, so they "
                "cannot be one table. Make each a site of its own."
            )
    kinds: dict[str, Kind] = {}
    for name, kind in first.kinds.items():
        readings = {table.origin: table.reading(table.column(name)) for table in tables}
        kinds[name] = kind if kind.is_dropped else shared_kind(name, readings, id_share=0)
    forms = {
        column_key(name): form
        for table in reversed(tables)
        for name, kind in kinds.items()
        if table.kinds[table.column(name)] == kind and (form := table.forms.get(column_key(name)))
    }
    tables = [table.as_kinds(kinds) for table in tables]
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    # A dropped column has no values, but may tell who a person is.
    dropped = {
        name: from_values(pd.concat([as_text(t.raw_cells(name)).astype(object) for t in tables]))
        for name, kind in kinds.items()
        if kind.is_dropped
    }
    raw = pd.DataFrame(dropped, index=frame.index)
    cells = first.cells and replace(first.cells, frame=raw, origin=origin, lines=None)
    stacked = Table(frame, kinds, first.dtypes, cells=cells, forms=forms, absent=first.absent)
    for table in reversed(tables):  # The first file has the last word.
        stacked.units.update({key: unit for key, unit in table.units.items() if unit})
        for key, spellings in table.spellings.items():
            stacked.spellings.setdefault(key, {}).update(spellings)
    for key in {key for table in tables for key in table.marks}:
        stacked.marks[key] = pd.concat([t.marks_of(key) for t in tables], ignore_index=True)
    return stacked
