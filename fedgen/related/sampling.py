"""Draws the rows below given people: every parent's first row, then every second row, and so on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.related.aggregates import CellsAndHosts, inherited_cells, with_aggregates
from fedgen.related.context import Past
from fedgen.related.endings import Endings
from fedgen.related.joined import Places
from fedgen.related.layout import LACKING, MAX_CHILDREN, Aggregate, Layout, count_of
from fedgen.related.lineage import Lineage
from fedgen.related.model import RelatedModel
from fedgen.related.schema import RelatedSchema
from fedgen.related.unique import SeenRows
from fedgen.tables.models.base import BLOCK_ROWS
from fedgen.tables.read import read_table
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.rules.kinds import Order
from fedgen.tables.schema import TableSchema
from fedgen.tables.solving.solver import Solver
from fedgen.text.numbers import as_numbers

# How often a row is drawn that repeats another where it must not. Then its parent's rows end.
_ATTEMPTS = 30
# And one that leaves no room for the next. Then it is its parent's last.
_ATTEMPTS_FOR_ROOM = 4


class Drawn(NamedTuple):
    """A table's own columns: as users get them, as `Table.frame` holds them, and encoded."""

    frame: pd.DataFrame
    cells: pd.DataFrame
    features: Tensor
    # Each row's parent, as a row of the table above.
    parents: np.ndarray


class SamplingStep(NamedTuple):
    """One row for each of several parents."""

    features: Tensor
    cells: pd.DataFrame
    # Whether the rules leave no room for the row.
    is_lost: np.ndarray

    def replaced(self, rows: np.ndarray, others: "SamplingStep") -> "SamplingStep":
        order = np.arange(len(self.cells))
        order[rows] = len(order) + np.arange(len(rows))
        cells = pd.concat([self.cells, others.cells]).take(order).reset_index(drop=True)
        features = torch.cat([self.features, others.features])[order]
        return SamplingStep(features, cells, np.concatenate([self.is_lost, others.is_lost])[order])


def lineage_of(layout: Layout, drawn: Mapping[str, Drawn]) -> Lineage:
    parents = {name: rows.parents for name, rows in drawn.items()}
    return Lineage(layout, parents, {name: _lacking(rows.cells) for name, rows in drawn.items()})


def _lacking(cells: pd.DataFrame) -> np.ndarray:
    if LACKING not in cells:
        return np.zeros(len(cells), np.int64)
    return pd.to_numeric(cells[LACKING], errors="coerce").fillna(0).to_numpy(np.int64)


def draw_descendants(
    model: RelatedModel, people: pd.DataFrame, prefix: str, firsts: Mapping[str, int]
) -> dict[str, Drawn]:
    """`people` are rows of the top table. `firsts` has each table's rows in earlier chunks."""
    layout = model.schema.layout
    schema = model.schema.tables[layout.top]
    top = read_table(people, kinds=schema.column_kinds)
    features = schema.encode(top).features
    drawn = {layout.top: Drawn(people, top.frame, features, np.arange(len(people)))}
    for name in layout.tree[1:]:
        sampler = _TableSampler(model, name, drawn, f"{prefix}-{name}-{firsts[layout.top]}")
        parents, features, frames = zip(*sampler.steps(), strict=True)
        rows = np.concatenate(parents)
        order = np.argsort(rows, kind="stable")
        cells = pd.concat(frames, ignore_index=True).take(order).reset_index(drop=True)
        frame = model.schema.tables[name].finished(
            cells, prefix=f"{prefix}-{name}", first=firsts[name]
        )
        drawn[name] = Drawn(frame, cells, torch.cat(features)[order], rows[order])
    for name in reversed(layout.tree):
        drawn[name] = _with_totals(model.schema, name, drawn, f"{prefix}-{firsts[layout.top]}")
    return drawn


def _cells_with(
    layout: Layout, table: str, aggregates: Mapping[str, Aggregate], drawn: Mapping[str, Drawn]
) -> pd.DataFrame:
    parents = {name: rows.parents for name, rows in drawn.items()}
    return with_aggregates(layout, table, aggregates, lambda name: drawn[name].cells, parents)


def _with_totals(schema: RelatedSchema, name: str, drawn: Mapping[str, Drawn], seed: str) -> Drawn:
    """Applies the table's rules again, now that its rows' children are known."""
    table, rows, totals = schema.tables[name], drawn[name], schema.layout.totals(name)
    if not any(column in totals for rule in table.rules.rules for column in rule.columns):
        return rows
    before = _cells_with(schema.layout, name, totals, drawn)
    lookups = [recoding for recoding in table.recodings if isinstance(recoding, Combination)]
    after = Solver(table.rules, lookups, table.by_name).settle(before, seed).frame
    changed = [c for c in table.column_kinds if c in after and not after[c].equals(before[c])]
    sources = {column: column for column in changed}
    sources |= {
        c: source for c, source in schema.layout.copies.get(name, {}).items() if source in changed
    }
    written = {c: table.by_name[c].written(after[source].values) for c, source in sources.items()}
    return rows._replace(frame=rows.frame.assign(**written), cells=after)


class _TableSampler:
    def __init__(
        self, model: RelatedModel, name: str, drawn: Mapping[str, Drawn], seed: str
    ) -> None:
        layout, self._seed = model.schema.layout, seed
        self._model, self._name, self._schema = model, name, model.schema.tables[name]
        self._solver, self._seen = self._schema.solver(), SeenRows(layout, name)
        parent, lineage = layout.ancestors(name)[0], lineage_of(layout, drawn)
        wanted = np.nan_to_num(as_numbers(drawn[parent].cells[count_of(name)]))
        self._sizes = wanted.clip(0, MAX_CHILDREN).astype(np.int64)
        self._endings = Endings(model.schema, name, len(self._sizes))
        # Each ancestor's cells, and its row for each parent.
        self._above = {
            above: (
                _cells_with(layout, above, layout.beside(name), drawn),
                lineage.named(parent, above),
            )
            for above in layout.ancestors(name)
        }
        # The first rows, once they are drawn, and each parent's.
        self._firsts: CellsAndHosts = _no_rows(self._schema), np.full(len(self._sizes), -1)
        self._early, self._codes = self._planned_rows(drawn)

    def _planned_rows(self, drawn: Mapping[str, Drawn]) -> tuple[Tensor, Tensor]:
        """For each row that the parents call for: its context but for the past, and any code."""
        schema, name = self._model.schema, self._name
        features = {table: rows.features for table, rows in drawn.items()}
        places = {table: Places.of(rows.parents) for table, rows in drawn.items()}
        places[name] = Places.of(np.arange(len(self._sizes)).repeat(self._sizes))
        fixed = schema.fixed_context(features, places, name)
        if name not in schema.coded:
            return fixed, fixed[:, :0]
        known = schema.known_of_codes(fixed, features, places, name)
        people = schema.hosts(places, name, schema.layout.top)
        is_unique = self._seen.covers(self._schema.columns[0].name)
        network = self._model.code_network(name)
        codes = network.draw_codes(known, people, places[name].parents, is_unique=is_unique)
        early = torch.cat([fixed, schema.contexts[name].of_codes(codes, people)], dim=1)
        return early, codes[:, None].double()

    def steps(self) -> Iterator[tuple[np.ndarray, Tensor, pd.DataFrame]]:
        """For each place among a parent's rows: the parents that reach it, and their rows there."""
        context, sizes = self._model.schema.contexts[self._name], self._sizes
        parents, starts = _shuffled(np.flatnonzero(sizes)), sizes.cumsum() - sizes
        past, cells = context.no_past(len(parents)), _no_rows(self._schema)
        previous = np.full(len(parents), -1)
        if not len(parents):
            yield parents, past.previous, cells
        for place in range(sizes.max(initial=0)):
            if not len(parents):
                return
            planned = starts[parents] + place
            given = torch.cat([context.of(self._early[planned], past), self._codes[planned]], dim=1)
            features, cells, is_lost = self._fitting_rows(given, parents, (cells, previous), place)
            is_lost = is_lost | self._endings.are_past(parents, features, cells)
            if place == 0:
                self._firsts = cells, pd.Index(parents).get_indexer(np.arange(len(sizes)))
            yield parents[~is_lost], features[torch.from_numpy(~is_lost)], cells[~is_lost]
            is_last = (sizes[parents] == place + 1) | is_lost
            is_last |= self._endings.leave_no_room(features)
            previous = _shuffled(np.flatnonzero(~is_last))
            past = Past(*(tensor[previous] for tensor in context.after(past, features)))
            parents = parents[previous]

    def _fitting_rows(
        self, given: Tensor, parents: np.ndarray, earlier: CellsAndHosts, place: int
    ) -> SamplingStep:
        """Draws a row again if it repeats another, or leaves no room for those still to come."""
        cells, previous = earlier
        step = latest = self._rows(given, parents, earlier, place)
        again = np.arange(len(parents))
        for attempt in range(_ATTEMPTS):
            is_unfit = np.zeros(len(again), bool)
            if attempt < _ATTEMPTS_FOR_ROOM:
                is_unfit = latest.is_lost | self._endings.leave_no_room(latest.features)
                is_unfit &= self._sizes[parents[again]] > place + 1
            others = np.flatnonzero(~is_unfit)
            repeats = self._seen.are_repeats(parents[again[others]], latest.cells.take(others))
            is_unfit[others] = repeats
            if not len(again := again[is_unfit]):
                break
            latest = self._rows(given[again], parents[again], (cells, previous[again]), place)
            step = step.replaced(again, latest)
        step.is_lost[again] = True
        return step

    def _rows(
        self, given: Tensor, parents: np.ndarray, earlier: CellsAndHosts, place: int
    ) -> SamplingStep:
        layout, name, schema = self._model.schema.layout, self._name, self._schema
        features = _generate(self._model, name, given)
        lacking, sources = _drawn_lacking(schema, features), {name: earlier}
        for distance, (above, (frame, rows)) in enumerate(self._above.items()):
            sources[above] = frame, np.where(lacking > distance, -1, rows[parents])
        firsts = self._firsts[0], self._firsts[1][parents]
        drafted = schema.drafted(features, given=inherited_cells(layout, name, sources, firsts))
        cells, is_broken = self._solver.settle(drafted, f"{self._seed}-{place}")
        cells = cells.assign(**dict.fromkeys(self._seen.counters, place + 1.0))
        # Later rows go on from what the rules made of the drawn cells.
        for index, column in enumerate(schema.columns):
            if column.name in (layout.kinds[name] if schema.rules.texts else self._seen.counters):
                features[:, index] = torch.from_numpy(column.encode(cells[column.name]))
        return SamplingStep(features, cells, is_broken & _has_no_room(schema, cells) & (place > 0))


def _drawn_lacking(schema: TableSchema, features: Tensor) -> np.ndarray:
    cells = {
        column.name: column.decode(encoded.numpy())
        for column, encoded in zip(schema.columns, features.T, strict=True)
        if column.name == LACKING
    }
    return _lacking(pd.DataFrame(cells, index=range(len(features))))


def _has_no_room(schema: TableSchema, cells: pd.DataFrame) -> np.ndarray:
    """Such as a stay that must begin after the one before it, and yet before a death."""
    is_out = np.zeros(len(cells), bool)
    for rule in schema.rules.rules:
        if isinstance(rule, Order) and {*rule.columns} & {*schema.rules.given}:
            is_out |= rule.is_broken(*(as_numbers(cells[name]) for name in rule.columns))
    return is_out


def _no_rows(schema: TableSchema) -> pd.DataFrame:
    cells = {name: column.decode(np.zeros(0)) for name, column in schema.by_name.items()}
    return pd.DataFrame(cells)


def _shuffled(rows: np.ndarray) -> np.ndarray:
    """Or the quasi-random draws for the same row of two steps would be related."""
    return rows[torch.randperm(len(rows)).numpy()]


def _generate(model: RelatedModel, name: str, context: Tensor) -> Tensor:
    network = model.network(name)
    blocks = [network.generate_after(block, {}).cpu() for block in context.split(BLOCK_ROWS)]
    return torch.cat(blocks)[:, -len(model.schema.tables[name].columns) :]
