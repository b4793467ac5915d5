"""How many of a large site's rows lie beyond round cuts that the coordinator names."""

import numpy as np

from fedgen.config.settings import Section
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.agree.exact.tails import Cuts, rows_beyond
from fedgen.tables.site_table import ColumnSelection
from fedgen.tensors import Tensors, count_tensors


class ColumnCuts(Section):
    step: float
    cuts: Cuts


class Tails(Reply):
    # For each column, the rows beyond each lower cut and then beyond each upper one.
    counts: Tensors


class TailCounts(Query[Tails]):
    selection: ColumnSelection
    columns: dict[str, ColumnCuts]

    def zero(self) -> Tails:
        zeros = {name: np.zeros(sum(map(len, c.cuts))) for name, c in self.columns.items()}
        return Tails(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Tails:
        counts = {}
        for name, column in self.selection.for_survey(site).items():
            if not column.is_identifier:
                numbers = column.for_ranges(self.columns[name].step)
                lower, upper = rows_beyond(numbers, self.columns[name].cuts, site.policy.min_count)
                counts[name] = [*lower, *upper]
        return Tails(counts=count_tensors(counts))


QUERY = TailCounts
