"""The agreed tables of a tree, and people's rows as tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.learning.examples import Examples
from fedgen.learning.from_sums import FittedToSums
from fedgen.learning.model import Model
from fedgen.learning.schema import NoisyVotes, Schema
from fedgen.related.context import Context
from fedgen.related.joined import Joined, Places
from fedgen.related.layout import Layout
from fedgen.related.people import People
from fedgen.related.private.encoding import encode_tables
from fedgen.related.private.rows import PersonRows
from fedgen.tables.schema import TableSchema


@dataclass(frozen=True)
class TableExamples(Examples):
    """The top table's examples, and with them those of every table."""

    by_table: Mapping[str, Examples]


class RelatedSchema(Schema):
    modality: str = "related"
    layout: Layout
    # For each table of the tree, its `Joined.data_table` columns.
    tables: dict[str, TableSchema]
    # By table and column, the codes after which a parent has no further row, such as a death's.
    endings: dict[str, dict[str, tuple[int, ...]]] = {}

    @property
    def labels(self) -> tuple[Any, ...]:
        return ()

    @cached_property
    def contexts(self) -> dict[str, Context]:
        """Of the tables below the top."""
        return {
            name: Context(
                [c for above in self.layout.ancestors(name) for c in self.tables[above].columns],
                self.tables[name].columns,
                self.tables[name].row_count,
            )
            for name in self.layout.tree[1:]
        }

    def build(self, model_type: type[Model], options: Any) -> Model:
        from fedgen.related.model import RelatedModel
        from fedgen.related.private.model import RelatedMarginals

        is_counted = issubclass(model_type, FittedToSums)
        return (RelatedMarginals if is_counted else RelatedModel)(self, options, model_type)

    def own_features(self, joined: Joined) -> dict[str, Tensor]:
        return {
            name: table_schema.encode(joined.view(name)).features
            for name, table_schema in self.tables.items()
        }

    def features_above(
        self, places: Mapping[str, Places], features: Mapping[str, Tensor], name: str
    ) -> Tensor:
        """For each row of the table, its ancestors' encoded cells."""
        rows, parts = places[name].parents, []
        for ancestor in self.layout.ancestors(name):
            parts.append(features[ancestor][rows])
            rows = places[ancestor].parents[rows]
        return torch.cat(parts, dim=1)

    def with_contexts(
        self, features: Mapping[str, Tensor], places: Mapping[str, Places]
    ) -> dict[str, Tensor]:
        """Each table's encoded rows, after the context that its network is given."""
        whole = dict(features)
        for name, context in self.contexts.items():
            above = self.features_above(places, features, name)
            past = context.past_of(features[name], places[name])
            whole[name] = torch.cat([context.of(above, places[name], past), features[name]], dim=1)
        return whole

    def encode(self, rows: People) -> TableExamples:
        joined = rows.joined(self.layout)
        by_table = {name: table.encode(joined.view(name)) for name, table in self.tables.items()}
        features = {name: examples.features for name, examples in by_table.items()}
        for name, whole in self.with_contexts(features, joined.places).items():
            given = whole.shape[1] - features[name].shape[1]
            unknown = tuple(given + index for index in by_table[name].unknown)
            by_table[name] = replace(by_table[name], features=whole, unknown=unknown)
        return self.examples(by_table)

    def encode_each_row(self, rows: PersonRows, votes: NoisyVotes) -> TableExamples:
        features, places, chosen = encode_tables(self.layout, self.tables, rows, votes)
        by_table = {
            name: self.tables[name].examples(whole[chosen[name]])
            for name, whole in self.with_contexts(features, places).items()
        }
        return self.examples(by_table)

    def examples(self, by_table: Mapping[str, Examples]) -> TableExamples:
        top = by_table[self.layout.top]
        return TableExamples(top.features, top.labels, top.rows, by_table)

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
