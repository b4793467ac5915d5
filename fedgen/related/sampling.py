"""Draws the rows below given people: every parent's first row, then every second row, and so on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.related.context import Past
from fedgen.related.joined import Places, given_cells, with_columns
from fedgen.related.layout import MAX_CHILDREN, count_of
from fedgen.related.model import RelatedModel
from fedgen.tables.models.base import BLOCK_ROWS
from fedgen.tables.read import Table, read_table
from fedgen.tables.recodings.base import with_cells
from fedgen.tables.schema.schema import TableSchema


class Drawn(NamedTuple):
    """A table's own columns as users get them, as a site would read them, and encoded."""

    frame: pd.DataFrame
    table: Table
    features: Tensor
    # Each row's parent, as a row of the table above.
    parents: np.ndarray

    @classmethod
    def of(
        cls, schema: TableSchema, frame: pd.DataFrame, given: Table | None, parents: np.ndarray
    ) -> "Drawn":
        """It is encoded anew, since rules may have changed the cells that the network drew."""
        if len(frame):
            table = read_table(frame, kinds=schema.column_kinds)
        else:
            table = Table(frame, schema.column_kinds)
        whole = (
            table if given is None else with_columns(table, dict(given.frame.items()), given.kinds)
        )
        features = (
            schema.encode(whole).features if len(frame) else torch.zeros(0, len(schema.columns))
        )
        return cls(frame, table, features.double(), parents)


def draw_descendants(
    model: RelatedModel, people: pd.DataFrame, prefixes: Mapping[str, str]
) -> dict[str, Drawn]:
    """`people` are rows of the top table. `prefixes` begin each table's placeholders."""
    layout = model.schema.layout
    top = Drawn.of(model.schema.tables[layout.top], people, None, np.arange(len(people)))
    drawn = {layout.top: top}
    for name in layout.tree[1:]:
        drawn[name] = _draw_table(model, name, drawn, prefixes[name])
    return drawn


def _draw_table(model: RelatedModel, name: str, drawn: Mapping[str, Drawn], prefix: str) -> Drawn:
    layout, schema, context = (
        model.schema.layout,
        model.schema.tables[name],
        model.schema.contexts[name],
    )
    ancestors = layout.ancestors(name)
    wanted = pd.to_numeric(drawn[ancestors[0]].frame[count_of(name)]).fillna(0)
    sizes = wanted.to_numpy(np.int64).clip(0, MAX_CHILDREN)
    # Shuffled, since quasi-random draws for the same row of two steps would be related.
    parents = np.flatnonzero(sizes)[torch.randperm(np.count_nonzero(sizes)).numpy()]
    blank = schema.finished(schema.drafted(torch.zeros(1, len(schema.columns))))
    past, steps = context.no_past(len(parents)), list[Drawn]()
    previous = read_table(blank, kinds=schema.column_kinds), np.full(len(parents), -1)
    while len(parents):
        sources, rows = {name: previous}, parents
        for above in ancestors:
            sources[above], rows = (drawn[above].table, rows), drawn[above].parents[rows]
        place = np.full(len(parents), len(steps))
        places = Places(parents, place, sizes[parents] - 1 - place)
        known = torch.cat([drawn[above].features[sources[above][1]] for above in ancestors], dim=1)
        encoded = _generate(model, name, context.of(known, places, past))
        cells, kinds = given_cells(layout, name, sources)
        given = Table(pd.DataFrame(cells, index=range(len(parents))), kinds)
        done = sum(len(step.frame) for step in steps)
        drafted = with_cells(schema.drafted(encoded), dict(given.frame.items()))
        settled = schema.solver().settle(drafted, f"{prefix}-{done}").frame
        frame = schema.finished(settled, prefix=prefix, first=done)
        steps.append(step := Drawn.of(schema, frame, given, parents))
        goes_on = np.flatnonzero((places.after > 0) & ~_is_ending(model, name, step.features))
        goes_on = goes_on[torch.randperm(len(goes_on)).numpy()]
        past = Past(*(tensor[goes_on] for tensor in context.after(past, step.features)))
        parents, previous = parents[goes_on], (step.table, goes_on)
    if not steps:
        return Drawn.of(schema, blank[:0], None, parents)
    parents = np.concatenate([step.parents for step in steps])
    order = np.argsort(parents, kind="stable")
    frame, cells_read = (
        pd.concat(frames, ignore_index=True).take(order).reset_index(drop=True)
        for frames in zip(*((step.frame, step.table.frame) for step in steps), strict=True)
    )
    features = torch.cat([step.features for step in steps])[order]
    return Drawn(frame, Table(cells_read, schema.column_kinds), features, parents[order])


def _generate(model: RelatedModel, name: str, context: Tensor) -> Tensor:
    network = model.network(name)
    blocks = [network.generate_after(block, {}).cpu() for block in context.split(BLOCK_ROWS)]
    return torch.cat(blocks)[:, network.context :]


def _is_ending(model: RelatedModel, name: str, features: Tensor) -> np.ndarray:
    endings, is_last = model.schema.endings.get(name, {}), np.zeros(len(features), bool)
    for column, cells in zip(model.schema.tables[name].columns, features.T, strict=True):
        is_last |= np.isin(cells.long().numpy(), endings.get(column.name, ()))
    return is_last
