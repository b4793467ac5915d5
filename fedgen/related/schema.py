"""The agreed tables of a tree, and people's rows as tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fedgen.errors import FedgenError, Refusal
from fedgen.learning.examples import Examples
from fedgen.learning.schema import NoisyVotes, Schema
from fedgen.related.codes.history import CodeSets
from fedgen.related.codes.network import code_examples
from fedgen.related.context import Context
from fedgen.related.joined import Joined, Places
from fedgen.related.layout import Aggregate, Layout
from fedgen.related.lineage import host_rows
from fedgen.related.people import People
from fedgen.related.private.encoding import encode_tables
from fedgen.related.private.rows import PersonRows
from fedgen.tables.schema import TableSchema


@dataclass(frozen=True)
class TableExamples(Examples):
    """The top table's examples, and with them those of every table and of its codes."""

    by_table: Mapping[str, Examples]
    of_codes: Mapping[str, Examples]


class RelatedSchema(Schema):
    modality: str = "related"
    layout: Layout
    # For each table of the tree, its `Joined.data_table` columns.
    tables: dict[str, TableSchema]
    # By table and column, the codes after which a parent has no further row, such as a death's.
    endings: dict[str, dict[str, tuple[int, ...]]] = {}
    # How often a parent's rows are begun, if they end before all are drawn.
    history_attempts: int = 1
    # The tables whose first column holds codes that a `CodeNetwork` draws.
    coded: tuple[str, ...] = ()
    # By vocabulary, its rows as text.
    entries: dict[str, tuple[tuple[str | None, ...], ...]] = {}

    @property
    def labels(self) -> tuple[Any, ...]:
        return ()

    @cached_property
    def contexts(self) -> dict[str, Context]:
        """Of the tables below the top."""
        contexts = {}
        for name in self.layout.tree[1:]:
            table, above = self.tables[name], self.layout.ancestors(name)
            known = [column for ancestor in above for column in self.tables[ancestor].columns]
            known += [self.tables[one.table].columns[i] for one, i in self._beside(name)]
            contexts[name] = Context(
                known, table.columns, table.row_count, has_code=name in self.coded
            )
        return contexts

    def _beside(self, name: str) -> list[tuple[Aggregate, int]]:
        """The aggregates of earlier tables that a network reads, each with its column's index."""
        return [
            (aggregate, index)
            for aggregate in self.layout.beside(name).values()
            for index, column in enumerate(self.tables[aggregate.table].columns)
            if aggregate.keeps_kind and column.name == aggregate.column
        ]

    @cached_property
    def code_sets(self) -> dict[str, CodeSets]:
        return {name: CodeSets(self.tables[name].columns[0]) for name in self.coded}

    def sets_beside(self, name: str) -> list[tuple[str, str]]:
        """Each earlier table with codes, and an ancestor under whose row a row is told of them."""
        layout, above = self.layout, self.layout.ancestors(name)
        return [
            (other, ancestor)
            for other in self.coded[: self.coded.index(name)]
            for ancestor in dict.fromkeys([above[0], layout.top])
            if ancestor in layout.ancestors(other) and other not in above
        ]

    def own_features(self, joined: Joined) -> dict[str, Tensor]:
        return {
            name: table_schema.encode(joined.view(name)).features
            for name, table_schema in self.tables.items()
        }

    def hosts(self, places: Mapping[str, Places], name: str, ancestor: str) -> np.ndarray:
        """For each row of the table, the row of that ancestor under which it lies."""
        parents = {table: rows.parents for table, rows in places.items()}
        return host_rows(self.layout, parents, name, ancestor)

    def features_above(
        self, places: Mapping[str, Places], features: Mapping[str, Tensor], name: str
    ) -> Tensor:
        """For each row of the table, its ancestors' encoded cells."""
        above = self.layout.ancestors(name)
        return torch.cat([features[a][self.hosts(places, name, a)] for a in above], dim=1)

    def fixed_context(
        self, features: Mapping[str, Tensor], places: Mapping[str, Places], name: str
    ) -> Tensor:
        """What is known of each of the table's rows from other tables, and from its place."""
        parts = [self.features_above(places, features, name)]
        for aggregate, index in self._beside(name):
            other, holder = aggregate.table, self.layout.ancestors(aggregate.table)[0]
            missing, cells = self.tables[other].columns[index].missing, features[other][:, index]
            is_filled, parents = cells.long() != missing, torch.from_numpy(places[other].parents)
            # An encoded number rises with the number itself.
            how = "amax" if aggregate.function == "max" else "amin"
            by_holder = cells.new_full((len(features[holder]),), missing).scatter_reduce_(
                0, parents[is_filled], cells[is_filled], how, include_self=False
            )
            parts.append(by_holder[self.hosts(places, name, holder), None])
        return self.contexts[name].fixed(torch.cat(parts, dim=1), places[name])

    def known_of_codes(
        self, fixed: Tensor, features: Mapping[str, Tensor], places: Mapping[str, Places], name: str
    ) -> Tensor:
        """What a `CodeNetwork` reads of each row, apart from the table's own codes."""
        parts = [fixed.int()]
        for other, ancestor in self.sets_beside(name):
            codes, groups = features[other][:, 0].long(), self.hosts(places, other, ancestor)
            sets = self.code_sets[other].within(codes, groups, len(features[ancestor]))
            parts.append(sets[self.hosts(places, name, ancestor)])
        return torch.cat(parts, dim=1)

    def with_contexts(
        self, features: Mapping[str, Tensor], places: Mapping[str, Places]
    ) -> dict[str, Tensor]:
        """Each table's encoded rows, after the context that its network is given."""
        whole = dict(features)
        for name, context in self.contexts.items():
            rows, early = features[name], self.fixed_context(features, places, name)
            if name in self.coded:
                people = self.hosts(places, name, self.layout.top)
                early = torch.cat([early, context.of_codes(rows[:, 0].long(), people)], dim=1)
            given = context.of(early, context.past_of(rows, places[name]))
            whole[name] = torch.cat([given, rows], dim=1)
        return whole

    def _code_examples(
        self, features: Mapping[str, Tensor], places: Mapping[str, Places], name: str
    ) -> Examples:
        fixed = self.fixed_context(features, places, name)
        known = self.known_of_codes(fixed, features, places, name)
        people, codes = self.hosts(places, name, self.layout.top), features[name][:, 0].long()
        return code_examples(self.code_sets[name], codes, known, people, places[name].parents)

    def encode(self, rows: People) -> TableExamples:
        joined = rows.joined(self.layout)
        by_table = {name: table.encode(joined.view(name)) for name, table in self.tables.items()}
        features = {name: examples.features for name, examples in by_table.items()}
        for name, whole in self.with_contexts(features, joined.places).items():
            given = whole.shape[1] - features[name].shape[1]
            unknown = tuple(given + index for index in by_table[name].unknown)
            by_table[name] = replace(by_table[name], features=whole, unknown=unknown)
        of_codes = {name: self._code_examples(features, joined.places, name) for name in self.coded}
        return self.examples(by_table, of_codes)

    def encode_each_row(self, rows: PersonRows, votes: NoisyVotes) -> TableExamples:
        if self.coded:
            raise Refusal("Under privacy=dp a site trains no network of codes.")
        features, places, chosen = encode_tables(self.layout, self.tables, rows, votes)
        by_table = {
            name: self.tables[name].examples(whole[chosen[name]])
            for name, whole in self.with_contexts(features, places).items()
        }
        return self.examples(by_table)

    def examples(
        self, by_table: Mapping[str, Examples], of_codes: Mapping[str, Examples] = {}
    ) -> TableExamples:
        top = by_table[self.layout.top]
        return TableExamples(top.features, top.labels, top.rows, by_table, of_codes)

    def encode_inputs(self, inputs: Any) -> Tensor:
        raise FedgenError("No classifier is trained on people or related tables.")

    def check_serves(self, agreed: Self) -> None:
        if _outline(self.layout) != _outline(agreed.layout):
            raise FedgenError(
                "The loaded model and this run's data differ in their tables or keys."
            )
        for name, table in self.tables.items():
            table.check_serves(agreed.tables[name])


def _outline(layout: Layout) -> tuple[object, ...]:
    """Without what depends on the rows at hand."""
    links = [str(link) for link in (*layout.links, *layout.repeated, *layout.lookups)]
    return layout.top, layout.headers, layout.whole_header, layout.order, links
