"""Links beside the tree: to the visit before, to a manager, or from a sale to its seller."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedgen.related.keys import parent_rows
from fedgen.related.layout import Link, SideLink
from fedgen.related.lineage import Lineage, first_dates, nearest_rows
from fedgen.tables.keys.links import MOSTLY, draw_links, levels_of
from fedgen.tables.read import Table
from fedgen.tables.read.keys import rise_of
from fedgen.text.numbers import as_numbers


def side_link(tables: Mapping[str, Table], lineage: Lineage, link: Link) -> SideLink:
    """Finds what the two ends of the link have in common."""
    layout, table = lineage.layout, tables[link.table]
    linked = parent_rows(tables, link)
    rows = np.flatnonzero(linked >= 0)

    def is_shared(ancestor: str) -> bool:
        here, there = (lineage.hosts(end, ancestor) for end in (link.table, link.parent))
        return bool((here[rows] == there[linked[rows]]).sum() >= MOSTLY * len(rows))

    common = (a for a in layout.ancestors(link.table) if a in layout.ancestors(link.parent))
    scope = next(filter(is_shared, common), None)
    if link.table != link.parent:
        return SideLink(**dict(link), scope=scope)
    if scope is None:
        return SideLink(**dict(link), rise=rise_of(table, link.column, link.parent_column))
    times = first_dates(table)
    steps = np.where(np.isnan(times[rows]), linked[rows] - rows, times[linked[rows]] - times[rows])
    neighboured = pd.Series(lineage.named(link.table, scope)).duplicated().sum()
    return SideLink(
        **dict(link),
        scope=scope,
        is_forward=(steps > 0).sum() > (steps < 0).sum(),
        is_chain=len(rows) >= MOSTLY * neighboured,
    )


def draw_side_link(
    link: SideLink, lineage: Lineage, cells: Mapping[str, pd.DataFrame], rng: np.random.Generator
) -> np.ndarray:
    """For each synthetic row, the row that it names, or -1."""
    layout, frame = lineage.layout, cells[link.table]
    if link.scope is not None and link.table == link.parent:
        rows = _neighbours(lineage.named(link.table, link.scope), link.is_forward)
    elif link.scope is not None:
        ends = [
            (lineage.named(end, link.scope), _times(cells[end], layout.order.get(end)))
            for end in (link.table, link.parent)
        ]
        rows = nearest_rows(*ends[0], *ends[1])
    elif link.table == link.parent:
        ordered = [name for name, kind in layout.kinds[link.table].items() if kind.is_ordered]
        rows = draw_links(levels_of(link.rise, frame[ordered]), len(frame), rng)
    else:
        rows = _any_others(link, lineage, rng)
    field = layout.definition(link.table).fields.get(link.column)
    if field is not None and field.is_required and link.table == link.parent:
        return np.where(rows < 0, np.arange(len(frame)), rows)
    if link.is_chain or link.column not in frame:
        return rows
    return np.where(frame[link.column].isna(), -1, rows)


def _times(cells: pd.DataFrame, order: str | None) -> np.ndarray:
    return np.full(len(cells), np.nan) if order is None else as_numbers(cells[order])


def _neighbours(groups: np.ndarray, is_forward: bool) -> np.ndarray:
    rows = pd.Series(np.arange(len(groups))).groupby(groups)
    return rows.shift(-1 if is_forward else 1, fill_value=-1).to_numpy()


def _any_others(link: SideLink, lineage: Lineage, rng: np.random.Generator) -> np.ndarray:
    """One parent's rows name different rows, and none names its own ancestor."""
    parents, count = lineage.parents[link.table], len(lineage.parents[link.parent])
    if not count:
        return np.full(len(parents), -1)
    starts = rng.integers(count, size=parents.max(initial=0) + 1)
    turns = starts[parents] + np.arange(len(parents))
    if link.parent not in lineage.layout.ancestors(link.table):
        return turns % count
    return (lineage.hosts(link.table, link.parent) + 1 + turns % max(1, count - 1)) % count
