"""The rows with each agreed category or bin. The agreement itself counted people."""

import numpy as np
import pandas as pd

from fedgen.protocol.messages import Query, Reply
from fedgen.related.joined import Joined
from fedgen.related.people import as_people
from fedgen.related.schema import RelatedSchema
from fedgen.site.site import Site
from fedgen.tables.schema.columns import CategoryColumn, Column
from fedgen.tensors import Tensors, count_tensors


class Counts(Reply):
    # For each column of each table, (2, codes + 1): all rows, and those that another follows.
    # The last entry takes the rows whose code too few of the site's people hold.
    counts: Tensors


class CodeCounts(Query[Counts]):
    draft: RelatedSchema

    def zero(self) -> Counts:
        zeros = {
            key_of(table, index): np.zeros((2, column.size + 1))
            for table, own in self.draft.tables.items()
            for index, column in enumerate(own.columns)
        }
        return Counts(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Counts:
        joined, counts = as_people(site.rows.train).joined(self.draft.layout), {}
        min_count = 1 if site.policy.is_secure else site.policy.min_count
        for table, features in self.draft.own_features(joined).items():
            people = joined.people[table]
            for index, column in enumerate(self.draft.tables[table].columns):
                codes, size = features[:, index].long().numpy(), column.size
                is_followed = followed(joined, table, column, codes)
                holders = np.bincount(np.unique(people * size + codes) % size, minlength=size)
                codes = np.where(holders[codes] < min_count, size, codes)
                counts[key_of(table, index)] = [
                    np.bincount(own, minlength=size + 1) for own in (codes, codes[is_followed])
                ]
        return Counts(counts=count_tensors(counts))


def followed(joined: Joined, table: str, column: Column, codes: np.ndarray) -> np.ndarray:
    """Whether another row follows. Among rows that tie in their order, a death may be the last."""
    places = joined.places[table]
    if table == joined.layout.top or not isinstance(column, CategoryColumn):
        return places.after > 0
    repeats = pd.Index(places.parents * column.size + codes).duplicated(keep="last")
    return joined.is_surely_followed(table) | repeats


def key_of(table: str, column: int) -> str:
    return f"{table}:{column}"


QUERY = CodeCounts
