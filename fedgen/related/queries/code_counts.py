"""The rows with each agreed category or bin. The agreement itself counted people."""

from typing import Annotated

import numpy as np
import pandas as pd
import torch

from fedgen.protocol.guards import OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.related.code_choice import holds_codes
from fedgen.related.codes.history import EARLIER, repeats
from fedgen.related.joined import Joined
from fedgen.related.people import as_people
from fedgen.related.schema import RelatedSchema
from fedgen.site.site import Site
from fedgen.tables.columns import CategoryColumn, Column
from fedgen.tensors import Tensors, count_tensors


class RowsByCode(Reply):
    # For each column of each table, (3, codes + 1): all rows, those that another follows, and
    # those in which a person returns to a code that they had before the previous row.
    # The last entry takes the rows whose code too few of the site's people hold.
    counts: Annotated[Tensors, OwnLimit("the rows of rare codes are counted together")]


class CodeCounts(Query[RowsByCode]):
    draft: RelatedSchema

    def zero(self) -> RowsByCode:
        zeros = {
            key_of(table, index): np.zeros((3, column.size + 1))
            for table, table_schema in self.draft.tables.items()
            for index, column in enumerate(table_schema.columns)
        }
        return RowsByCode(counts=count_tensors(zeros))

    def answer(self, site: Site) -> RowsByCode:
        joined, counts = as_people(site.rows.train).joined(self.draft.layout), {}
        min_count = 1 if site.policy.is_secure else site.policy.min_count
        for table, features in self.draft.own_features(joined).items():
            people = joined.people[table]
            for index, column in enumerate(self.draft.tables[table].columns):
                codes, size = features[:, index].long().numpy(), column.size
                is_followed = followed(joined, table, column, codes)
                is_return = _returns(column, codes, people)
                holders = np.bincount(np.unique(people * size + codes) % size, minlength=size)
                codes = np.where(holders[codes] < min_count, size, codes)
                counts[key_of(table, index)] = [
                    np.bincount(counted, minlength=size + 1)
                    for counted in (codes, codes[is_followed], codes[is_return])
                ]
        return RowsByCode(counts=count_tensors(counts))


def _returns(column: Column, codes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """They decide only on a column of codes, so no other is sorted for them."""
    if not holds_codes(column):
        return np.zeros(len(codes), bool)
    return repeats(torch.from_numpy(codes), people).numpy() == EARLIER


def followed(joined: Joined, table: str, column: Column, codes: np.ndarray) -> np.ndarray:
    """Whether another row follows. Among rows that tie in their order, a death may be the last."""
    places = joined.places[table]
    if table == joined.layout.top or not isinstance(column, CategoryColumn):
        return places.after > 0
    is_repeated = pd.Index(places.parents * column.size + codes).duplicated(keep="last")
    return joined.is_surely_followed(table) | is_repeated


def key_of(table: str, column: int) -> str:
    return f"{table}:{column}"


QUERY = CodeCounts
