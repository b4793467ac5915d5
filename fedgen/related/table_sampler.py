"""Draws one table's rows: every parent's first row, then every second row, and so on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.related.aggregates import CellsAndHosts, inherited_cells
from fedgen.related.context import Past
from fedgen.related.drawn import Drawn, cells_with, lineage_of
from fedgen.related.endings import Endings
from fedgen.related.joined import Places
from fedgen.related.layout import LACKING, MAX_CHILDREN, count_of
from fedgen.related.lineage import lacking_of
from fedgen.related.model import RelatedModel
from fedgen.related.unique import SeenRows
from fedgen.tables.models.base import BLOCK_ROWS
from fedgen.tables.rules.kinds import Order
from fedgen.tables.schema import TableSchema
from fedgen.text.numbers import as_numbers

# How often a row is drawn that repeats another where it must not. Then its parent's rows end.
_ATTEMPTS = 30


class TableRows(NamedTuple):
    parents: np.ndarray
    features: Tensor
    cells: pd.DataFrame

    @classmethod
    def joined(cls, parts: Sequence["TableRows"]) -> "TableRows":
        parents, features, cells = zip(*parts, strict=True)
        return cls(
            np.concatenate(parents), torch.cat(features), pd.concat(cells, ignore_index=True)
        )

    def take(self, rows: np.ndarray) -> "TableRows":
        cells = self.cells.take(rows).reset_index(drop=True)
        return TableRows(self.parents[rows], self.features[rows], cells)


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


class TableSampler:
    def __init__(
        self, model: RelatedModel, name: str, drawn: Mapping[str, Drawn], seed: str
    ) -> None:
        layout, self._seed = model.schema.layout, seed
        self._model, self._name, self._schema = model, name, model.schema.tables[name]
        self._solver, self._seen = self._schema.solver(), SeenRows(layout, name)
        parent, lineage = layout.ancestors(name)[0], lineage_of(layout, drawn)
        wanted = np.nan_to_num(as_numbers(drawn[parent].cells[count_of(name)]))
        self._sizes = wanted.clip(0, MAX_CHILDREN).astype(np.int64)
        # Each ancestor's cells, and its row for each parent.
        self._above = {
            above: (
                cells_with(layout, above, layout.beside(name), drawn),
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

    def draw(self) -> TableRows:
        """Returns all rows, in the order of their parents."""
        parents, parts = np.flatnonzero(self._sizes), list[TableRows]()
        for attempts_left in reversed(range(self._model.schema.history_attempts)):
            rows = TableRows.joined(list(self._steps(parents)))
            reached = np.bincount(rows.parents, minlength=len(self._sizes))
            is_short = (reached[parents] < self._sizes[parents]) & (attempts_left > 0)
            parents = parents[is_short]
            parts.append(rows.take(np.flatnonzero(~np.isin(rows.parents, parents))))
            if not len(parents):
                break
        rows = TableRows.joined(parts)
        return rows.take(np.argsort(rows.parents, kind="stable"))

    def _steps(self, parents: np.ndarray) -> Iterator[TableRows]:
        """For each place among a parent's rows: the parents that reach it, and their rows there."""
        schema, sizes = self._model.schema, self._sizes
        context, endings = schema.contexts[self._name], Endings(schema, self._name, len(sizes))
        parents, starts = _shuffled(parents), sizes.cumsum() - sizes
        self._seen = SeenRows(schema.layout, self._name)
        past, cells = context.no_past(len(parents)), _no_rows(self._schema)
        previous = np.full(len(parents), -1)
        if not len(parents):
            yield TableRows(parents, past.previous, cells)
        for place in range(sizes.max(initial=0)):
            if not len(parents):
                return
            planned = starts[parents] + place
            given = torch.cat([context.of(self._early[planned], past), self._codes[planned]], dim=1)
            features, cells, is_lost = self._distinct_rows(given, parents, (cells, previous), place)
            is_lost = is_lost | endings.are_past(parents, features, cells)
            if place == 0:
                self._firsts = cells, pd.Index(parents).get_indexer(np.arange(len(sizes)))
            yield TableRows(parents, features, cells).take(np.flatnonzero(~is_lost))
            is_last = (sizes[parents] == place + 1) | is_lost
            is_last |= endings.leave_no_room(features)
            previous = _shuffled(np.flatnonzero(~is_last))
            past = Past(*(tensor[previous] for tensor in context.after(past, features)))
            parents = parents[previous]

    def _distinct_rows(
        self, given: Tensor, parents: np.ndarray, earlier: CellsAndHosts, place: int
    ) -> SamplingStep:
        cells, previous = earlier
        step = self._rows(given, parents, earlier, place)
        again = np.flatnonzero(self._seen.are_repeats(parents, step.cells))
        for _ in range(_ATTEMPTS):
            if not len(again):
                break
            other = self._rows(given[again], parents[again], (cells, previous[again]), place)
            step = step.replaced(again, other)
            again = again[self._seen.are_repeats(parents[again], other.cells)]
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
    return lacking_of(pd.DataFrame(cells, index=range(len(features))))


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
