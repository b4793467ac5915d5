"""The rows with each agreed category or bin. The agreement itself counted people."""

import numpy as np

from fedgen.protocol.messages import Query, Reply
from fedgen.related.people import as_people
from fedgen.related.schema import RelatedSchema
from fedgen.site.site import Site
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
            is_followed, people = joined.places[table].after > 0, joined.people[table]
            for index, column in enumerate(self.draft.tables[table].columns):
                codes, size = features[:, index].long().numpy(), column.size
                holders = np.bincount(np.unique(people * size + codes) % size, minlength=size)
                codes = np.where(holders[codes] < min_count, size, codes)
                counts[key_of(table, index)] = [
                    np.bincount(own, minlength=size + 1) for own in (codes, codes[is_followed])
                ]
        return Counts(counts=count_tensors(counts))


def key_of(table: str, column: int) -> str:
    return f"{table}:{column}"


QUERY = CodeCounts
