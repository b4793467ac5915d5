"""How many rows have their date between two dates of their parent. It tells no date."""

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


class Intervals(Reply):
    # By table, (3, starts, ends): the rows with a date, those inside, and the sum over those of
    # the interval's length in seconds, as a whole power of two.
    counts: Annotated[Tensors, NoValue("how dates lie to one another")]


class IntervalCounts(Query[Intervals]):
    layout: Layout

    @property
    def parent_dates(self) -> dict[str, list[str]]:
        """For each table that is ordered by a date, the given dates of its parent."""
        layout = self.layout
        dates = {
            table: [
                name
                for name, (above, old) in layout.inherited_columns(table).items()
                if above == layout.ancestors(table)[0]
                and old in layout.kinds[above]
                and layout.kinds[above][old].is_date
            ]
            for table, column in layout.order.items()
            if layout.kinds[table][column].is_date
            and layout.has_sequence(table)
            and table not in layout.schedules
        }
        return {table: names for table, names in dates.items() if len(names) > 1}

    def zero(self) -> Intervals:
        zeros = {t: np.zeros((3, len(names), len(names))) for t, names in self.parent_dates.items()}
        return Intervals(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Intervals:
        joined, reply = as_people(site.rows.train).joined(self.layout), self.zero()
        for table, names in self.parent_dates.items():
            order, counts = self.layout.order[table], reply.counts[table].numpy()
            frame = joined.view(table).as_kinds(dict.fromkeys([order, *names], DATE)).frame
            moments, *dates = (as_numbers(frame[name]) for name in frame)
            for i, j in np.ndindex(counts.shape[1:]):
                lengths = (dates[j] - dates[i])[(dates[i] <= moments) & (moments <= dates[j])]
                counts[:, i, j] = (
                    np.isfinite(moments).sum(),
                    len(lengths),
                    np.log2(1 + lengths).sum(),
                )
        return reply


QUERY = IntervalCounts
