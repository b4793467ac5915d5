"""Draws the tables below given people, one after another."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fedgen.related.drawn import Drawn, cells_with
from fedgen.related.model import RelatedModel
from fedgen.related.schema import RelatedSchema
from fedgen.related.table_sampler import TableSampler
from fedgen.tables.read import read_table
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.solving.solver import Solver


def draw_people(model: RelatedModel, count: int, tables: Sequence[str]) -> dict[str, Drawn]:
    """For fitting the model itself. `tables` are the first ones of the tree.

    No key gets its form here, since a short one has no room for so many rows.
    """
    top = model.schema.layout.top
    schema = model.schema.tables[top]
    columns = (
        column.model_copy(update={"form": None}) if column.kind.is_identifier else column
        for column in schema.columns
    )
    formless = schema.model_copy(update={"columns": tuple(columns)})
    people = formless.decode(model.network(top).draw(count).features)
    return _draw_tables(model, people, tables, "fit", 0)


def draw_descendants(
    model: RelatedModel, people: pd.DataFrame, prefix: str, firsts: Mapping[str, int]
) -> dict[str, Drawn]:
    """`people` are rows of the top table. `firsts` has each table's rows in earlier chunks."""
    layout = model.schema.layout
    drawn = _draw_tables(model, people, layout.tree, prefix, firsts[layout.top])
    for name in layout.tree[1:]:
        frame = model.schema.tables[name].finished(
            drawn[name].cells, prefix=f"{prefix}-{name}", first=firsts[name]
        )
        drawn[name] = drawn[name]._replace(frame=frame)
    for name in reversed(layout.tree):
        drawn[name] = _with_totals(model.schema, name, drawn, f"{prefix}-{firsts[layout.top]}")
    return drawn


def _draw_tables(
    model: RelatedModel, people: pd.DataFrame, tables: Sequence[str], prefix: str, first: int
) -> dict[str, Drawn]:
    """Below the top, each `frame` is still the bare cells."""
    layout = model.schema.layout
    schema = model.schema.tables[layout.top]
    top = read_table(people, kinds=schema.column_kinds)
    features = schema.encode(top).features
    drawn = {layout.top: Drawn(people, top.frame, features, np.arange(len(people)))}
    for name in tables[1:]:
        sampler = TableSampler(model, name, drawn, f"{prefix}-{name}-{first}")
        parents, features, cells = sampler.draw()
        drawn[name] = Drawn(cells, cells, features, parents)
    return drawn


def _with_totals(schema: RelatedSchema, name: str, drawn: Mapping[str, Drawn], seed: str) -> Drawn:
    """Applies the table's rules again, now that its rows' children are known."""
    table, rows, totals = schema.tables[name], drawn[name], schema.layout.totals(name)
    if not any(column in totals for rule in table.rules.rules for column in rule.columns):
        return rows
    before = cells_with(schema.layout, name, totals, drawn)
    lookups = [recoding for recoding in table.recodings if isinstance(recoding, Combination)]
    after = Solver(table.rules, lookups, table.by_name).settle(before, seed).frame
    changed = [c for c in table.column_kinds if c in after and not after[c].equals(before[c])]
    sources = {column: column for column in changed}
    sources |= {
        c: source for c, source in schema.layout.copies.get(name, {}).items() if source in changed
    }
    written = {c: table.by_name[c].written(after[source].values) for c, source in sources.items()}
    return rows._replace(frame=rows.frame.assign(**written), cells=after)
