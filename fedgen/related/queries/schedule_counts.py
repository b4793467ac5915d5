"""Whether rows keep their distance to the first row, or to the row before. It tells no date."""

from typing import Annotated

import numpy as np

from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.related.joined import Places
from fedgen.related.layout import Layout
from fedgen.related.people import as_people
from fedgen.site.site import Site
from fedgen.tensors import Tensors, count_tensors


class Steadiness(Reply):
    # By table: the rows that are more like another parent's in their distance to the first row,
    # and those that are so in their distance to the row before.
    counts: Annotated[Tensors, NoValue("how dates lie to one another")]


class ScheduleCounts(Query[Steadiness]):
    layout: Layout

    @property
    def tables(self) -> list[str]:
        return list(filter(self.layout.has_sequence, self.layout.tree))

    def zero(self) -> Steadiness:
        return Steadiness(counts=count_tensors(dict.fromkeys(self.tables, (0, 0))))

    def answer(self, site: Site) -> Steadiness:
        joined = as_people(site.rows.train).joined(self.layout)
        counts = {name: _steadier(joined.order[name], joined.places[name]) for name in self.tables}
        return Steadiness(counts=count_tensors(counts))


def _steadier(order: np.ndarray, places: Places) -> tuple[int, int]:
    """Pairs off rows of the same place. Up to the second place, both distances are the same."""
    rows = np.flatnonzero(places.before > 1)
    rows = rows[np.argsort(places.before[rows], kind="stable")]
    pairs = rows[: len(rows) // 2 * 2].reshape(-1, 2)
    pairs = pairs[places.before[pairs[:, 0]] == places.before[pairs[:, 1]]]
    by_first = abs(np.diff(order[pairs] - order[places.first[pairs]]))
    by_previous = abs(np.diff(order[pairs] - order[places.previous[pairs]]))
    return int(np.sum(by_first < by_previous)), int(np.sum(by_previous < by_first))


QUERY = ScheduleCounts
