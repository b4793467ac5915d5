"""In how many rows each two columns of dates differ. It tells no date."""

from itertools import combinations
from typing import Annotated

import numpy as np

from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.related.layout import Layout
from fedgen.related.people import as_people
from fedgen.site.site import Site
from fedgen.tables.kinds import DATE
from fedgen.tensors import Tensors, count_tensors
from fedgen.text.numbers import as_numbers


class Inequalities(Reply):
    # By table, for each of its pairs: the rows that differ, and those that hold the same date.
    counts: Annotated[Tensors, NoValue("how dates lie to one another")]


class UnequalDates(Query[Inequalities]):
    layout: Layout

    @property
    def pairs(self) -> dict[str, list[tuple[str, str]]]:
        layout, pairs = self.layout, {}
        for table in layout.tree:
            dates = [
                name for name in layout.data_columns(table) if layout.kinds[table][name].is_date
            ]
            if len(dates) > 1:
                pairs[table] = list(combinations(dates, 2))
        return pairs

    def zero(self) -> Inequalities:
        zeros = {table: np.zeros((len(pairs), 2)) for table, pairs in self.pairs.items()}
        return Inequalities(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Inequalities:
        joined, counts = as_people(site.rows.train).joined(self.layout), {}
        for table, pairs in self.pairs.items():
            kinds = dict.fromkeys((name for pair in pairs for name in pair), DATE)
            frame = joined.data_table(table).as_kinds(kinds).frame
            dates = {name: as_numbers(cells) for name, cells in frame.items()}
            counts[table] = [_compared(dates[first], dates[second]) for first, second in pairs]
        return Inequalities(counts=count_tensors(counts))


def _compared(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    equal = int(np.sum(first == second))
    both_empty = int(np.sum(np.isnan(first) & np.isnan(second)))
    return len(first) - equal - both_empty, equal


QUERY = UnequalDates
