"""A generator made of one table network for each table, which is given each row's context."""

from typing import Any, cast

from torch import nn

from fedgen.errors import FedgenError
from fedgen.learning.examples import Examples
from fedgen.learning.model import Generator, Model, Objective
from fedgen.related.codes.network import CodeNetwork
from fedgen.related.schema import RelatedSchema, TableExamples
from fedgen.tables.models.sequential import SequentialGenerator
from fedgen.tables.schema import TableSchema


class RelatedModel(Generator):
    labelled = False
    schema: RelatedSchema

    def __init__(self, schema: RelatedSchema, options: Any, network_type: Any) -> None:
        super().__init__(schema, options)
        top, *others = schema.layout.tree
        self.networks = nn.ModuleList([network_type(schema.tables[top], options)])
        for name in others:
            given = schema.contexts[name].columns
            table = schema.tables[name]
            columns = TableSchema(columns=(*given, *table.columns), partial=table.partial)
            context = len(given) + (name in schema.coded)
            self.networks.append(network_type(columns, options, context=context))
        for name in schema.layout.tree:
            self.network(name).stands_alone = False
        self.codes = nn.ModuleList(self._code_network(name) for name in schema.coded)

    def _code_network(self, name: str) -> CodeNetwork:
        schema = self.schema
        words = sum(schema.code_sets[other].words for other, _ in schema.sets_beside(name))
        given = schema.contexts[name].fixed_columns
        return CodeNetwork(schema.tables[name].columns[0], given, words, self.options)

    def code_network(self, table: str) -> CodeNetwork:
        return cast(CodeNetwork, self.codes[self.schema.coded.index(table)])

    def network(self, table: str) -> SequentialGenerator:
        return cast(SequentialGenerator, self.networks[self.schema.layout.tree.index(table)])

    def objectives(self) -> list[Objective]:
        return []

    def parts(self) -> dict[str, Model]:
        lists = {"networks": self.networks, "codes": self.codes}
        return {
            f"{name}.{place}.": cast(Model, network)
            for name, networks in lists.items()
            for place, network in enumerate(networks)
        }

    def examples_for(self, part: str, examples: Examples) -> Examples:
        (name, place, _), rows = part.split("."), cast(TableExamples, examples)
        if name == "codes":
            return rows.of_codes[self.schema.coded[int(place)]]
        return rows.by_table[self.schema.layout.tree[int(place)]]

    def draw(self, count: int) -> Examples:
        raise FedgenError("No classifier is trained on people or related tables.")
