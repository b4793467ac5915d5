"""A site's people, each with all their rows. Splits and holdouts deal them out whole."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fedgen.data.identity import Identity
from fedgen.data.rows import Strata
from fedgen.errors import FedgenError, Refusal
from fedgen.related.joined import Joined
from fedgen.related.keys import with_key_forms
from fedgen.related.layout import PEOPLE, ROWS, Layout, one_table_layout
from fedgen.related.lineage import Lineage
from fedgen.related.tree import header_of
from fedgen.related.unique import with_unique_columns
from fedgen.related.vocabulary import VOCABULARIES, entries_table
from fedgen.tables.person.withholding import with_site_column
from fedgen.tables.read import Table


@dataclass(frozen=True, eq=False)
class People:
    tables: dict[str, Table]
    # As found in these tables. Queries bring the layout that all sites share.
    layout: Layout
    # For each table of the tree, the person of each row. Those without a place are shared out.
    owners: dict[str, np.ndarray]
    _joined: list[Joined] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, tables: dict[str, Table], layout: Layout) -> Self:
        count = len(tables[layout.top])
        owners = {layout.top: np.arange(count)}
        lineage = Lineage.of(tables, layout)
        for link in layout.links:
            rows = lineage.parents[link.table]
            strays = np.arange(len(rows)) % count
            owners[link.table] = np.where(rows < 0, strays, owners[link.parent][rows])
        return cls(tables, layout, owners)

    @classmethod
    def of_one_table(cls, table: Table, person: str) -> Self:
        tables, layout = as_two_tables(table, person)
        if not len(tables[PEOPLE]):
            raise FedgenError(f"data.person={person}: that column is empty in {table.origin}.")
        return cls.of(tables, with_key_forms(tables, with_unique_columns(tables, layout)))

    def __len__(self) -> int:
        return len(self.tables[self.layout.top])

    @property
    def top(self) -> Table:
        return self.tables[self.layout.top]

    @property
    def people(self) -> np.ndarray | None:
        """The person of each top row, where that row is only a stay or an account."""
        return self.top.people

    @property
    def identity(self) -> Identity:
        return self.top.identity

    def with_site_column(self, column: str | None, site: str) -> Self:
        if column is None:
            return self
        # One table's people are its own first rows, and a fixed column moves there later.
        holder = ROWS if self.layout.is_one_table else self.layout.top
        names = {self.layout.top, holder}
        tables = self.tables | {n: with_site_column(self.tables[n], column, site) for n in names}
        headers = self.layout.headers | {holder: (column, *self.layout.headers[holder])}
        return replace(self, tables=tables, layout=self.layout.changed(headers=headers), _joined=[])

    @cached_property
    def row_count(self) -> int:
        """Of the rows that are used."""
        return sum(map(len, Joined(self.tables, self.layout).people.values()))

    def take(self, indices: np.ndarray) -> Self:
        new_owner = pd.Index(indices).get_indexer
        tables, owners = dict(self.tables), {}
        for name, old in self.owners.items():
            new = new_owner(old)
            rows = indices if name == self.layout.top else np.flatnonzero(new >= 0)
            tables[name], owners[name] = self.tables[name].take(rows), new[rows]
        return replace(self, tables=tables, owners=owners, _joined=[])

    def strata(self, by: str | None, rng: np.random.Generator) -> Strata:
        return self.tables[self.layout.top].strata(by, rng)

    def joined(self, layout: Layout) -> Joined:
        """The latest is kept, since one exchange after another asks for the same."""
        if not self._joined or self._joined[0].layout != layout:
            self._joined[:] = [Joined(self.tables, layout)]
        return self._joined[0]

    def view(self, spec: dict[str, Any]) -> Table:
        """What the queries of `tables` see: one table, with the columns that are given for it."""
        joined = self.joined(Layout.model_validate(spec["layout"]))
        if spec["table"] != VOCABULARIES:
            return joined.view(spec["table"])
        # Only the site's own layout can say that a table holds codes, and no people.
        codes = {link.parent for link in self.layout.lookups if not link.rows_an_entry}
        return entries_table(joined, {*codes, *self.layout.vocabularies})


def as_two_tables(table: Table, person: str) -> tuple[dict[str, Table], Layout]:
    """Returns the people, each as in their first row, and all rows."""
    keys = table.key_cells(column := table.column(person))
    first_rows = table.take(np.flatnonzero(keys.notna() & ~keys.duplicated()))
    return {PEOPLE: first_rows, ROWS: table}, one_table_layout(column, header_of(table))


def as_people(rows: object) -> People:
    if not isinstance(rows, People):
        raise Refusal("This site holds no related tables.")
    return rows
