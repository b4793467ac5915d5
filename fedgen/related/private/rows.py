"""What a private site answers from. Each count takes one row of each person from each table.

Every mechanism bounds what one row adds, and so then what one person adds. No person's rows may
change how another's are joined, cut or chosen, so keys match by their exact text alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from fedgen.data.identity import any_row_of_each, people_of
from fedgen.errors import FedgenError
from fedgen.related.keys import joined_cells
from fedgen.related.layout import ROWS, Layout, Link, count_of, listed_key
from fedgen.related.people import People
from fedgen.tables.kinds import CATEGORY, ID, Kind, Spelling
from fedgen.tables.person.withholding import without_identifiers
from fedgen.tables.read import Table, cell_by_cell, column_key
from fedgen.tables.read.keys import as_identifiers
from fedgen.tables.read.parsing import TYPED, Cells


def exactly_joined(tables: dict[str, Table], layout: Layout) -> People:
    """A row without a parent has no owner, since nothing says who else it may belong to."""
    owners = {layout.top: np.arange(len(tables[layout.top]))}
    for link in layout.links:
        # Two people with one key would share rows, and no noise covers that.
        if _keys(tables[link.parent], link.parent_columns).dropna().duplicated().any():
            key = f"{link.parent}.{listed_key(link.parent_columns)}"
            raise FedgenError(f"{key} is a key, but it repeats. Correct that, or data.keys.")
        owners[link.table] = np.append(owners[link.parent], -1)[_parents(tables, link)]
    return People(tables, layout, owners)


@dataclass(frozen=True, eq=False)
class BoundedTable:
    """Each person's first rows, without the values of identifiers."""

    rows: Table
    people: np.ndarray
    # Each row's parent, as a row of the `BoundedTable` above.
    parents: np.ndarray
    # True for one random row of each person.
    is_chosen: np.ndarray


@dataclass(frozen=True, eq=False)
class PersonRows(Table):
    """A row for each person, which has a random one of their rows from each table."""

    # As the site has found it in its headers.
    layout: Layout = field(kw_only=True)
    tables: Mapping[str, BoundedTable] = field(kw_only=True)

    @classmethod
    def of(cls, people: People, max_rows: int) -> Self:
        layout, tables = people.layout, _bounded(people, max_rows)
        count = len(np.unique(tables[layout.top].people))
        cells, kinds, specs, withheld = {}, dict[str, Kind](), {}, {}
        for name, table in tables.items():
            chosen, rows = np.flatnonzero(table.is_chosen), np.full(count, -1)
            rows[table.people[chosen]] = chosen
            for column, raw in _columns(layout, tables, name).items():
                shared, key = layout.qualified(name, column), column_key(column)
                cells[shared] = pd.Series(raw.array.take(rows, allow_fill=True))
                kinds[shared] = ID if key in table.rows.withheld else CATEGORY
                if key in table.rows.withheld:
                    withheld[column_key(shared)] = table.rows.withheld[key]
                if table.rows.cells is not None:
                    specs[column_key(shared)] = table.rows.cells.spec(column)
        frame, top = pd.DataFrame(cells), people.top
        delimiter = TYPED if top.cells is None else top.cells.delimiter
        return cls(
            frame,
            kinds,
            dict.fromkeys(kinds, "object") if top.dtypes else {},
            cells=Cells(frame, top.origin, specs, delimiter=delimiter),
            identity=top.identity,
            withheld=withheld,
            layout=layout,
            tables=tables,
        )

    def take(self, indices: np.ndarray) -> Self:
        tables, kept = {}, dict[str, np.ndarray]()
        for name in self.layout.tree:
            table, link = self.tables[name], self.layout.link_of(name)
            people = pd.Index(indices).get_indexer(table.people)
            kept[name] = rows = np.flatnonzero(people >= 0)
            parents = np.searchsorted(kept[link.parent], table.parents) if link else people
            tables[name] = BoundedTable(
                table.rows.take(rows), people[rows], parents[rows], table.is_chosen[rows]
            )
        return replace(super().take(indices), tables=tables)

    def changes(self, column: str) -> int:
        """For one table: the people whose rows differ in it. All with several do in their count."""
        table = self.tables[ROWS]
        if column == count_of(ROWS):
            return int((np.bincount(table.people) > 1).sum())
        cells = cell_by_cell.read(table.rows, {column: CATEGORY}, Spelling())[column]
        return int((cells.groupby(table.people).nunique(dropna=False) > 1).sum())


def _columns(layout: Layout, tables: Mapping[str, BoundedTable], name: str) -> dict[str, pd.Series]:
    """The table's data, and each row's number of children. One table is given as in its file."""
    rows = tables[name].rows
    is_whole_file = layout.is_one_table and name == ROWS
    headers = layout.headers[name] if is_whole_file else layout.data_columns(name)
    cells = {column: rows.raw_cells(rows.column(column)) for column in headers}
    for child in layout.children(name):
        sizes = np.bincount(tables[child].parents, minlength=len(rows))
        cells[count_of(child)] = pd.Series(sizes, dtype=float)
    return cells


def _bounded(people: People, max_rows: int) -> dict[str, BoundedTable]:
    """Children come before their parents, as the columns of one table do before its count."""
    layout, tables, kept = people.layout, dict[str, BoundedTable](), dict[str, np.ndarray]()
    for name in layout.tree:
        if link := layout.link_of(name):
            parents = pd.Index(kept[link.parent]).get_indexer(_parents(people.tables, link))
            owners = np.append(tables[link.parent].people, -1)[parents]
        else:
            owners = parents = people_of(people.top)
        is_early = pd.Series(owners).groupby(owners).cumcount().to_numpy() < max_rows
        kept[name] = rows = np.flatnonzero(is_early & (owners >= 0))
        table = people.tables[name].take(rows)
        keys = {table.column(key): ID for key in (*layout.keys(name), *layout.withheld(name))}
        # A simulation that deals out one data set has read it with its kinds.
        table = as_identifiers(table, [key for key in keys if not table.kinds[key].is_text])
        table = without_identifiers(replace(table, kinds=table.kinds | keys))
        is_chosen = np.isin(np.arange(len(rows)), any_row_of_each(owners[rows]))
        tables[name] = BoundedTable(table, owners[rows], parents[rows], is_chosen)
    return dict(reversed(tables.items()))


def _parents(tables: Mapping[str, Table], link: Link) -> np.ndarray:
    """For each row, the row that its key names, or -1."""
    named = _keys(tables[link.parent], link.parent_columns).dropna()
    found = pd.Index(named, dtype=object).get_indexer(_keys(tables[link.table], link.columns))
    return np.append(named.index.to_numpy(np.int64), -1)[found]


def _keys(table: Table, columns: tuple[str, ...]) -> pd.Series:
    return joined_cells([table.key_cells(table.column(name)) for name in columns])
