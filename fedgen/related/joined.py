"""A site's tables with their keys resolved, and each parent's rows in order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.data.identity import people_of
from fedgen.errors import FedgenError
from fedgen.related.aggregates import cells_at, inherited_cells, with_aggregates
from fedgen.related.keys import entry_rows, is_filled, key_cells, parent_rows
from fedgen.related.layout import (
    LACKING,
    MAX_CHILDREN,
    PEOPLE,
    ROWS,
    Layout,
    Link,
    Lookup,
    count_of,
)
from fedgen.related.lineage import Lineage
from fedgen.tables.kinds import CATEGORY, ID, INTEGER, Kind
from fedgen.tables.person.withholding import without_identifiers
from fedgen.tables.read import Table, column_key
from fedgen.tables.read.keys import with_forms
from fedgen.text.identifiers import header_marks_identifier
from fedgen.text.numbers import as_numbers


class Places(NamedTuple):
    """Where the rows of a table stand. A parent's rows follow one another."""

    # Each row's parent, as a row of the table above.
    parents: np.ndarray
    # The parent's rows before it, and after it.
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, parents: np.ndarray) -> "Places":
        """For sorted `parents`."""
        rows = np.arange(len(parents))
        first, end = (np.searchsorted(parents, parents, side=s) for s in ("left", "right"))
        return cls(parents, rows - first, end - 1 - rows)

    @property
    def previous(self) -> np.ndarray:
        """The row before each, or -1 for a parent's first."""
        return np.where(self.before > 0, np.arange(len(self.before)) - 1, -1)

    @property
    def first(self) -> np.ndarray:
        """The first row of each row's parent, or -1 for that row itself."""
        return np.where(self.before > 0, np.arange(len(self.before)) - self.before, -1)


class Strays(NamedTuple):
    # Rows with a key that names no row, or disagrees with another of their keys.
    dangling: int
    # Rows that are used although they have no parent.
    loose: int
    # Rows that have no place: see `Lineage`.
    left_out: int


class Joined:
    def __init__(self, tables: Mapping[str, Table], layout: Layout) -> None:
        self.layout, self.tables = layout, tables
        top = np.arange(len(tables[layout.top]))
        # By table: the rows that are used, in order, their places, and their people.
        self._rows, self.places = {layout.top: top}, {}
        self.people = {layout.top: people_of(tables[layout.top])}
        self.places[layout.top] = Places.of(top)
        self.strays: dict[str, Strays] = {}
        self._in_files = Lineage.of(tables, layout)
        self._own: dict[str, Table] = {}
        self._view: dict[str, Table] = {}
        self._agreed: dict[str, pd.DataFrame] = {}
        # By table, the numbers or dates in which its rows follow one another.
        self.order: dict[str, np.ndarray] = {}
        for link in layout.links:
            self._join(link)
        self._lineage = Lineage(
            layout,
            {name: places.parents for name, places in self.places.items()},
            {name: self._in_files.lacking[name][rows] for name, rows in self._rows.items()},
        )

    def data_table(self, name: str) -> Table:
        """The columns that the table's network learns: its data, its lookups', and its counts."""
        if name not in self._own:
            self._own[name] = self._own_columns(name)
        return self._own[name]

    def view(self, name: str) -> Table:
        """With its given columns too, once the kinds are agreed."""
        if not self.layout.kinds:
            return self.data_table(name)
        if name not in self._view:  # One exchange after another asks for the same table.
            self._view = {name: self._with_given(name)}
        return self._view[name]

    def _with_given(self, name: str) -> Table:
        layout, parents = self.layout, {n: places.parents for n, places in self.places.items()}
        aggregates = layout.aggregates_of(name)

        def whole(table: str) -> pd.DataFrame:
            return with_aggregates(layout, table, aggregates, self._as_agreed, parents)

        rows = {above: self._lineage.named(name, above) for above in layout.ancestors(name)}
        rows[name] = self.places[name].previous
        sources = {source: (whole(source), taken) for source, taken in rows.items()}
        cells = inherited_cells(layout, name, sources, (sources[name][0], self.places[name].first))
        cells |= {total: sources[name][0][total] for total in layout.totals(name)}
        return with_columns(self.data_table(name), cells, layout.given_kinds(name))

    def _as_agreed(self, name: str) -> pd.DataFrame:
        if name not in self._agreed:
            self._agreed[name] = self.data_table(name).as_kinds(self.layout.kinds[name]).frame
        return self._agreed[name]

    def used_rows(self, name: str) -> Table:
        return self.tables[name].take(self._rows[name])

    def rows_above(self, name: str, ancestor: str) -> np.ndarray:
        """For each row, the row of that ancestor under which it lies."""
        return self._lineage.hosts(name, ancestor)

    def is_surely_followed(self, name: str) -> np.ndarray:
        """Whether the row's parent has a later one. A tie, or an empty cell, leaves that open."""
        order = pd.Series(self.order[name])
        return (order < order.groupby(self.places[name].parents).transform("max")).to_numpy()

    def changes(self, name: str) -> np.ndarray:
        """For each person of one table, whether their rows differ in this column."""
        cells = self.tables[ROWS].frame[self.tables[ROWS].column(name)]
        places, codes = self.places[ROWS], pd.factorize(cells)[0][self._rows[ROWS]]
        has_changed = (places.before > 0) & (codes != codes[places.previous])
        return np.bincount(places.parents[has_changed], minlength=len(self.people[PEOPLE])) > 0

    def unlisted(self, link: Link) -> int:
        """The rows whose filled key names no row."""
        if isinstance(link, Lookup) and link.path:
            link = link.path[-1]
        return int((is_filled(self.tables, link) & (parent_rows(self.tables, link) < 0)).sum())

    def _dangling(self, name: str) -> int:
        is_wrong = np.zeros(len(self.tables[name]), bool)
        for link in (k for k in (*self.layout.links, *self.layout.repeated) if k.table == name):
            named = parent_rows(self.tables, link)
            expected = self._in_files.named(name, link.parent)
            disagrees = (expected >= 0) & (named != expected)
            is_wrong |= is_filled(self.tables, link) & ((named < 0) | disagrees)
        return int(is_wrong.sum())

    def _join(self, link: Link) -> None:
        name, table = link.table, self.tables[link.table]
        parents = pd.Index(self._rows[link.parent]).get_indexer(self._in_files.parents[name])
        order = np.arange(len(table), dtype=float)
        if (column := self.layout.order.get(name)) is not None:
            order = as_numbers(
                table.as_kinds({column: self.layout.kinds[name][column]}).frame[column]
            )
        counters = [u.columns[-1] for u in self.layout.unique if u.table == name and u.is_counter]
        ties = [pd.to_numeric(key_cells(table, column), errors="coerce") for column in counters]
        rows = np.lexsort((*ties, order, parents))
        rows = rows[parents[rows] >= 0]
        if np.bincount(parents[rows]).max(initial=0) > MAX_CHILDREN:
            raise FedgenError(
                f"More than {MAX_CHILDREN:,} rows of {table.origin} have one {link.column}, which "
                "is the limit. If that value stands for nobody, empty it. Else use fewer rows, "
                "such as one an hour."
            )
        self._rows[name], self.places[name] = rows, Places.of(parents[rows])
        self.people[name], self.order[name] = self.people[link.parent][parents[rows]], order[rows]
        loose = np.count_nonzero(self._in_files.lacking[name][rows])
        self.strays[name] = Strays(self._dangling(name), int(loose), len(table) - len(rows))

    def _own_columns(self, name: str) -> Table:
        layout, table = self.layout, self.used_rows(name)
        lookups = [link for link in layout.lookups if link.table == name]
        kinds = {header: table.kinds[table.column(header)] for header in layout.data_columns(name)}
        codes = {column for link in lookups for column in link.columns}
        kinds |= {header: CATEGORY for header in kinds if header in codes}
        kinds |= dict.fromkeys(layout.withheld(name), ID)
        opened = replace(table.as_kinds(kinds), people=self.people[name])
        opened = replace(
            opened, frame=opened.frame.reindex(range(len(table)))
        )  # It may have no column.
        opened = with_forms(opened, layout.definition(name).rooms)
        if layout.tells_lacking(name):
            lacking = pd.Series(self._lineage.lacking[name].astype(str), dtype=object)
            opened = with_columns(opened, {LACKING: lacking}, {LACKING: CATEGORY})
        for link in filter(layout.looked_up, lookups):
            opened = self._with_lookup(opened, link, entry_rows({**self.tables, name: table}, link))
        counts = {
            count_of(child): np.bincount(self.places[child].parents, minlength=len(opened)) + 0.0
            for child in layout.children(name)
        }
        return without_identifiers(with_columns(opened, counts, dict.fromkeys(counts, INTEGER)))

    def _with_lookup(self, child: Table, link: Lookup, rows: np.ndarray) -> Table:
        lookup, names = self.tables[link.parent], self.layout.looked_up(link)
        kinds: dict[str, Kind] = {}
        inner: dict[str, Kind] = {
            column: ID if other.rows_an_entry else CATEGORY
            for other in self.layout.lookups
            if other.table == link.table
            for column in other.columns
        }
        for column, new in names.items():
            kind = lookup.kinds[lookup.column(column)]
            # Labels all differ in their own table, as identifiers do.
            is_label = kind.is_identifier and not header_marks_identifier(column, 0, 0)
            is_label |= column_key(column) == "name"
            is_label &= link.rows_an_entry is None
            agreed = self.layout.kinds.get(link.table, {}).get(new)
            kinds[column] = agreed or inner.get(new) or (CATEGORY if is_label else kind)
        typed = with_forms(lookup.as_kinds(kinds), self.layout.definition(link.parent).rooms)
        cells = {new: cells_at(typed.frame[column], rows) for column, new in names.items()}
        child = with_columns(child, cells, {new: kinds[column] for column, new in names.items()})
        dtypes = {names[column]: dtype for column, dtype in typed.dtypes.items()}
        forms = {
            column_key(new): typed.forms[column_key(column)]
            for column, new in names.items()
            if kinds[column].is_identifier and column_key(column) in typed.forms
        }
        return replace(child, dtypes=child.dtypes | dtypes, forms=child.forms | forms)


def with_columns(table: Table, cells: Mapping[str, object], kinds: Mapping[str, Kind]) -> Table:
    frame = pd.DataFrame({**dict(table.frame.items()), **cells}, copy=False)
    return replace(table, frame=frame, kinds={**table.kinds, **kinds})
