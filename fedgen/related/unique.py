"""Columns in which no two rows are equal: how they are found, and how sampling keeps them so."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from fedgen.related.keys import kept_columns, key_cells, repeats_in
from fedgen.related.layout import Layout, Unique
from fedgen.tables.read import Table
from fedgen.text.dates import DAY
from fedgen.text.numbers import as_numbers

# Rows are unique by design if chance would have made so many pairs of them equal.
_EXPECTED_REPEATS = 10
_ENOUGH_ROWS = 30


def with_unique_columns(tables: Mapping[str, Table], layout: Layout) -> Layout:
    found, identifiers = list[Unique](), {}
    for name in layout.tree:
        table, link = tables[name], layout.link_of(name)
        declared = [kept_columns(table, key) for key in layout.definition(name).keys]
        named = [other.parent_columns for other in layout.all_links if other.parent == name]
        by_parent = layout.foreign_keys(name)
        made = []
        for key in filter(None, [*declared, *named, *_likely(table, layout, name)]):
            columns = tuple(sorted(key, key=lambda column: column not in by_parent))
            if any(known.table == name and {*known.columns} == {*columns} for known in found):
                continue
            is_by_parent = link is not None and {*link.columns} <= {*columns}
            is_counter = is_by_parent and len({*columns} - by_parent) == 1
            is_counter = is_counter and table.kinds[columns[-1]].is_whole
            is_counter = is_counter and not miscounted(table, columns)
            found.append(Unique(table=name, columns=columns, is_counter=is_counter))
            # Sampling compares only a parent's rows. Any other key needs new values.
            if not is_by_parent and not any(table.kinds[c].is_identifier for c in columns):
                made += [c for c in columns if _can_be_made(table, c)][-1:]
        identifiers[name] = tuple(made)
    return layout.changed(unique=tuple(found), identifiers=identifiers)


def _can_be_made(table: Table, column: str) -> bool:
    return table.kinds[column].is_whole or table.kinds[column].is_text


def _likely(table: Table, layout: Layout, name: str) -> Iterator[tuple[str, ...]]:
    link, codes = layout.link_of(name), {k.column for k in layout.lookups if k.table == name}
    parents = None if link is None else key_cells(table, *link.columns)
    for column in layout.data_columns(name):
        cells, kind = table.frame[column], table.kinds[column]
        if kind.is_identifier and _ENOUGH_ROWS <= cells.count() == cells.nunique():
            yield (column,)
        elif link is not None and parents is not None and (kind.is_modelled or column in codes):
            expected = _expected_repeats(cells, parents, kind.is_date)
            if expected >= _EXPECTED_REPEATS and not repeats_in(table, (*link.columns, column)):
                yield (*link.columns, column)


def _expected_repeats(cells: pd.Series, parents: pd.Series, is_date: bool) -> float:
    """How many pairs of one parent's rows would be equal by chance."""
    sizes = parents[cells.notna()].value_counts()
    chance = (cells.value_counts(normalize=True) ** 2).sum()
    if is_date and np.nansum(as_numbers(cells) % DAY) == 0:
        # One parent's days lie much closer together than all parents' do.
        days = pd.Series(as_numbers(cells) / DAY).groupby(parents.to_numpy())
        chance = 1 / (1 + days.max() - days.min())
    return float((sizes * (sizes - 1) / 2 * chance).sum())


def miscounted(table: Table, columns: Sequence[str]) -> int:
    """The rows whose last column is not among 1, 2, ... up to the number of their parent's rows."""
    numbers = pd.to_numeric(key_cells(table, columns[-1]), errors="coerce")
    parents = key_cells(table, *columns[:-1])
    sizes = parents.map(parents.value_counts()).astype(float)
    return int((parents.notna() & ~numbers.between(1, sizes)).sum())


class SeenRows:
    """What each parent's synthetic rows have held so far, in the columns that must differ."""

    def __init__(self, layout: Layout, table: str) -> None:
        link, kinds = layout.link_of(table), layout.kinds[table]
        self.counters: list[str] = []
        self._seen: dict[tuple[str, ...], set[tuple[object, ...]]] = {}
        for unique in (unique for unique in layout.unique if unique.table == table):
            names = tuple(name for name in unique.columns if name not in layout.foreign_keys(table))
            if link is None or not {*link.columns} <= {*unique.columns}:
                continue
            if not all(name in kinds and kinds[name].is_modelled for name in names):
                continue  # Placeholders all differ.
            if unique.is_counter and kinds[names[0]].is_whole:
                self.counters += names
            else:
                self._seen[names] = set()

    def covers(self, column: str) -> bool:
        """Whether a parent's rows must all differ in this one column."""
        return (column,) in self._seen

    def are_repeats(self, parents: np.ndarray, cells: pd.DataFrame) -> np.ndarray:
        """Whether each row repeats one of its parent's. Those that do not are noted."""
        is_repeat, keys = np.zeros(len(cells), bool), {}
        for names, seen in self._seen.items():
            keys[names] = list(zip(parents.tolist(), *(cells[n] for n in names), strict=True))
            is_filled = cells[list(names)].notna().to_numpy(bool).all(axis=1)
            is_repeat |= is_filled & np.array([key in seen for key in keys[names]], bool)
        for names, seen in self._seen.items():
            seen.update(keys[names][row] for row in np.flatnonzero(~is_repeat))
        return is_repeat
