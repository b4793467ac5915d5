"""How many rows the keys leave out, and for how many people each column changes."""

import numpy as np
import pandas as pd

from fedgen.protocol.messages import Query, Reply
from fedgen.related.joined import Joined
from fedgen.related.layout import ROWS, Layout
from fedgen.related.people import as_people
from fedgen.site.site import Site
from fedgen.tensors import Tensors, count_tensors


class Counts(Reply):
    # For each table below the top: its rows that are used, its orphans, and its surplus.
    rows: Tensors
    # For each column of one table: the people with several rows, and those for whom it changes.
    changes: Tensors


class LinkCounts(Query[Counts]):
    layout: Layout

    def zero(self) -> Counts:
        names = self.layout.data_columns(ROWS) if self.layout.is_one_table else []
        return Counts(
            rows=count_tensors({link.table: (0, 0, 0) for link in self.layout.links}),
            changes=count_tensors(dict.fromkeys(names, (0, 0))),
        )

    def answer(self, site: Site) -> Counts:
        train, holdout = (
            as_people(rows).joined(self.layout) for rows in (site.rows.train, site.rows.holdout)
        )
        rows = {
            name: np.sum(
                [(len(own.people[name]), *own.left_out[name]) for own in (train, holdout)], 0
            )
            for name in train.left_out
        }
        changes = {name: _changes(train, name) for name in self.zero().changes}
        return Counts(rows=count_tensors(rows), changes=count_tensors(changes))


def _changes(joined: Joined, name: str) -> tuple[int, int]:
    places, codes = joined.places[ROWS], pd.factorize(joined.own(ROWS).frame[name])[0]
    has_changed = (places.before > 0) & (codes != codes[places.previous])
    return int((places.before == 1).sum()), len(np.unique(places.parents[has_changed]))


QUERY = LinkCounts
