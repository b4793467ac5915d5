"""Under which row of its parent each row lies.

A row whose link is empty, such as a condition without a visit, lies under a host: one of its
person's visits, or for a guest's order any customer. It is marked as lacking that ancestor. So one
tree holds every row, a model learns the mark like any column, and samples leave such links empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fedgen.related.keys import key_cells, parent_rows
from fedgen.related.layout import LACKING, Layout, Link
from fedgen.tables.read import Table
from fedgen.text.numbers import as_numbers


@dataclass(frozen=True)
class Lineage:
    layout: Layout
    # By table, each row's parent or host. -1 where it has no place: its person has no visit at all.
    parents: dict[str, np.ndarray]
    # By table, how many of its nearest ancestors each row lacks.
    lacking: dict[str, np.ndarray]

    @classmethod
    def of(cls, tables: Mapping[str, Table], layout: Layout) -> Self:
        top = np.arange(len(tables[layout.top]))
        lineage = cls(layout, {layout.top: top}, {layout.top: np.zeros_like(top)})
        for link in layout.links:
            lineage._add(tables, link)
        return lineage

    def hosts(self, table: str, ancestor: str) -> np.ndarray:
        """For each row, the row of `ancestor` under which it lies. That may be `table` itself."""
        return host_rows(self.layout, self.parents, table, ancestor)

    def named(self, table: str, ancestor: str) -> np.ndarray:
        """The same, but -1 where that is only a host."""
        path, rows = [table, *self.layout.ancestors(table)], self.hosts(table, ancestor)
        for step, name in enumerate(path[: path.index(ancestor)]):
            lacking = np.append(self.lacking[name], 0)[self.hosts(table, name)]
            rows[lacking >= path.index(ancestor) - step] = -1
        return rows

    def _add(self, tables: Mapping[str, Table], link: Link) -> None:
        name, ancestors = link.table, self.layout.ancestors(link.table)
        parents = parent_rows(tables, link)
        lacking = np.where(parents < 0, len(ancestors), 0)
        self.parents[name], self.lacking[name] = parents, lacking
        # In one table, a host would lend the row its fixed columns.
        if self.layout.is_one_table or not lacking.any():
            return
        higher = [other for other in self.layout.repeated if other.table == name]
        times = first_dates(tables[name]), first_dates(tables[link.parent])
        for other in sorted(higher, key=lambda other: ancestors.index(other.parent)):
            named = parent_rows(tables, other)
            rows = np.flatnonzero((lacking == len(ancestors)) & (named >= 0))
            groups = self.named(link.parent, other.parent)
            parents[rows] = nearest_rows(named[rows], times[0][rows], groups, times[1])
            lacking[rows] = ancestors.index(other.parent)
        rows = np.flatnonzero(lacking == len(ancestors))
        hosts = np.flatnonzero(self.hosts(link.parent, self.layout.top) >= 0)
        if len(hosts):
            keys = [key_cells(tables[name], *other.columns)[rows] for other in (*higher, link)]
            parents[rows] = hosts[_strangers(keys) % len(hosts)]


def host_rows(
    layout: Layout, parents: Mapping[str, np.ndarray], table: str, ancestor: str
) -> np.ndarray:
    path, rows = [table, *layout.ancestors(table)], np.arange(len(parents[table]))
    for name in path[: path.index(ancestor)]:
        rows = np.append(parents[name], -1)[rows]
    return rows


def _strangers(keys: list[pd.Series]) -> np.ndarray:
    """Numbers rows so that those with one dangling key, which may be one person's, share a host."""
    known = keys[0]
    for others in keys[1:]:
        known = known.where(known.notna(), others)
    numbers, distinct = pd.factorize(known)
    numbers[numbers < 0] = len(distinct) + np.arange((numbers < 0).sum())
    return numbers


def lacking_of(cells: pd.DataFrame) -> np.ndarray:
    if LACKING not in cells:
        return np.zeros(len(cells), np.int64)
    return pd.to_numeric(cells[LACKING], errors="coerce").fillna(0).to_numpy(np.int64)


def first_dates(table: Table) -> np.ndarray:
    """The table's first column of dates in seconds, or else NaN."""
    name = next((name for name, kind in table.kinds.items() if kind.is_date), None)
    return np.full(len(table), np.nan) if name is None else as_numbers(table.frame[name])


def nearest_rows(
    groups: np.ndarray, times: np.ndarray, their_groups: np.ndarray, their_times: np.ndarray
) -> np.ndarray:
    """For each row, the other table's latest row in its group that is not after it, or its first.

    Without times, rows take those of their group in turn. -1 where the group has none.
    """
    order = np.lexsort((their_times, their_groups))
    first, end = (np.searchsorted(their_groups[order], groups, side=s) for s in ("left", "right"))
    # The sort is stable, so at equal times the other table's row comes first.
    merged = np.lexsort((np.r_[their_times, times], np.r_[their_groups, groups]))
    theirs_before = np.empty(len(merged), np.int64)
    theirs_before[merged] = (merged < len(order)).cumsum()
    latest = np.maximum(theirs_before[len(order) :] - 1, first)
    in_turn = first + np.arange(len(groups)) % np.maximum(end - first, 1)
    places = np.where(np.isnan(times) | np.isnan(their_times).all(), in_turn, latest)
    return np.where((first < end) & (groups >= 0), np.append(order, -1)[places], -1)
