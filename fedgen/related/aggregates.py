"""What a row is told of other tables' rows, such as the last visit's date or a sum of lines."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from fedgen.related.layout import Aggregate, Layout, first
from fedgen.related.lineage import lacking_of
from fedgen.tables.kinds import Kind
from fedgen.text.cells import YES_TEXTS
from fedgen.text.numbers import as_numbers

# Rounding to these decimals removes the error of adding floats.
_DECIMALS = 9

# A table's cells, and for each row of some table one of its rows, or -1.
CellsAndHosts = tuple[pd.DataFrame, np.ndarray]


def earlier_tables(layout: Layout, table: str) -> list[str]:
    """The other children of its ancestors that are drawn before it."""
    above, earlier = layout.ancestors(table), layout.tree[1 : layout.tree.index(table)]
    return [name for name in earlier if name not in above and layout.ancestors(name)[0] in above]


def usual_aggregates(layout: Layout, table: str) -> Iterator[Aggregate]:
    """Those that a table is given without a declared rule."""
    for other in earlier_tables(layout, table):
        if other in layout.singles:
            names = layout.modelled_columns(other)
            yield from (Aggregate(function="only", table=other, column=name) for name in names)
        # Under a parent that has a date of its own, such as a visit, that date places both.
        elif layout.ancestors(other)[0] not in layout.order:
            yield from _extent(layout, other)
    for child in (child for child in layout.children(table) if child not in layout.singles):
        if _columns(layout, table, lambda kind: kind.is_numeric):
            names = _columns(layout, child, lambda kind: kind.is_numeric)
            yield from (Aggregate(function="sum", table=child, column=name) for name in names)
        if _columns(layout, table, lambda kind: kind.is_date):
            yield from _extent(layout, child)


def _extent(layout: Layout, table: str) -> Iterator[Aggregate]:
    """When a parent's rows begin, and when they end."""
    if (order := layout.order.get(table)) is not None:
        yield Aggregate(function="min", table=table, column=order)
        for name in dict.fromkeys([order, *_columns(layout, table, lambda kind: kind.is_date)]):
            yield Aggregate(function="max", table=table, column=name)


def _columns(layout: Layout, table: str, is_wanted: Callable[[Kind], bool]) -> list[str]:
    return [name for name in layout.modelled_columns(table) if is_wanted(layout.kinds[table][name])]


def aggregated(
    aggregate: Aggregate, children: pd.DataFrame, parents: np.ndarray, count: int
) -> pd.Series:
    """Returns a cell for each of `count` parents. `parents` has each child's."""
    is_own = lacking_of(children) == 0  # A guest's order is in no total of its host.
    parents = parents[is_own]
    if aggregate.column is None:
        return pd.Series(np.bincount(parents, minlength=count), dtype=float)
    cells = children[aggregate.column][is_own].reset_index(drop=True)
    if aggregate.keeps_kind:
        rows = pd.Series(np.arange(len(cells)))
        if aggregate.function != "only":
            numbers = as_numbers(cells) * (1 if aggregate.function == "min" else -1)
            rows = rows.take(np.argsort(numbers, kind="stable"))
        firsts = rows.groupby(parents[rows]).first().reindex(range(count), fill_value=-1)
        return cells_at(cells, firsts.to_numpy())
    if aggregate.function == "sum":
        sums = np.bincount(parents, np.nan_to_num(as_numbers(cells)), minlength=count)
        return pd.Series(sums.round(_DECIMALS), dtype=float)
    is_true = _is_true(cells)
    if aggregate.function == "any":
        return pd.Series(np.bincount(parents[is_true], minlength=count) > 0, dtype=float)
    return pd.Series(np.bincount(parents[~is_true], minlength=count) == 0, dtype=float)


def _is_true(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return np.nan_to_num(as_numbers(cells)) != 0
    return cells.astype(str).str.casefold().isin(YES_TEXTS).to_numpy()


def inherited_cells(
    layout: Layout, name: str, sources: Mapping[str, CellsAndHosts], firsts: CellsAndHosts
) -> dict[str, pd.Series]:
    """`sources` has each ancestor's rows, and under `name` the rows before."""
    cells = {}
    for given, (source, column) in layout.inherited_columns(name).items():
        frame, rows = firsts if given == first(column) else sources[source]
        cells[given] = cells_at(frame[column], rows)
    return cells


def with_aggregates(
    layout: Layout,
    table: str,
    aggregates: Mapping[str, Aggregate],
    cells: Callable[[str], pd.DataFrame],
    parents: Mapping[str, np.ndarray],
) -> pd.DataFrame:
    """The table's cells, with those of the `aggregates` that are over its children."""
    frame = cells(table)
    added = {
        name: aggregated(one, cells(one.table), parents[one.table], len(frame))
        for name, one in aggregates.items()
        if one.table in layout.children(table)
    }
    return pd.DataFrame({**dict(frame.items()), **added}, index=frame.index, copy=False)


def cells_at(cells: pd.Series, rows: np.ndarray) -> pd.Series:
    """Empty where the row is -1."""
    taken = pd.Series(cells.array.take(rows, allow_fill=True))
    return taken.astype(object).where(taken.notna(), None) if cells.dtype == object else taken
