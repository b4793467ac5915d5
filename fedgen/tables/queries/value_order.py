"""The order in which a site writes tags, or ranks categories, that are known already."""

import itertools
from typing import Annotated

import numpy as np

from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.kinds import CATEGORY
from fedgen.tables.read import Table, column_key
from fedgen.tables.site_table import table_of
from fedgen.tensors import Tensors, count_tensors
from fedgen.text.spellings import canonical
from fedgen.text.tags import tags_in


class Votes(Reply):
    # By column, 1 at (i, j) if the site puts value i before value j.
    counts: Annotated[Tensors, OwnLimit("an order of tags needs min_count rows")]


class ValueOrder(Query[Votes]):
    values: dict[str, tuple[str, ...]]
    # For the columns that are sets, as in `ColumnSelection`.
    separators: dict[str, str] = {}

    def zero(self) -> Votes:
        zeros = {name: np.zeros((len(listed), len(listed))) for name, listed in self.values.items()}
        return Votes(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Votes:
        table, votes = table_of(site), {}
        for name in (name for name in self.values if not table.lacks(name, CATEGORY)):
            if name in self.separators:
                before = self._rows_with_pair(table, name)
                votes[name] = before - before.T >= site.policy.min_count
            else:
                levels = table.cells.orders.get(column_key(name), []) if table.cells else []
                places = {canonical(level): place for place, level in enumerate(levels)}
                ranks = np.array([places.get(canonical(v), np.nan) for v in self.values[name]])
                votes[name] = ranks[:, None] < ranks
        return Votes(counts=count_tensors(votes))

    def _rows_with_pair(self, table: Table, name: str) -> np.ndarray:
        separator = table.forms.get(column_key(name), self.separators[name])
        places = {tag: place for place, tag in enumerate(self.values[name])}
        before = np.zeros((len(places), len(places)), np.int64)
        for text, rows in table.as_kinds({name: CATEGORY}).frame[name].value_counts().items():
            known = dict.fromkeys(places[t] for t in tags_in(text, separator) if t in places)
            for pair in itertools.combinations(known, 2):
                before[pair] += rows
        return before


QUERY = ValueOrder
