"""Keeps a parent's synthetic rows from going on after a value that ends real ones."""

import numpy as np
import pandas as pd
from torch import Tensor

from fedgen.related.code_choice import holds_codes
from fedgen.related.schema import RelatedSchema
from fedgen.text.numbers import as_numbers


class Endings:
    """Nothing follows an ending, but a list of codes may go on at the same moment."""

    def __init__(self, schema: RelatedSchema, table: str, parents: int) -> None:
        self._order, endings = schema.layout.order.get(table), schema.endings.get(table, {})
        # By the column's index, its endings.
        self._of_codes, self._final = dict[int, tuple](), dict[int, tuple]()
        for index, column in enumerate(schema.tables[table].columns):
            is_code = table in schema.coded and holds_codes(column)
            (self._of_codes if is_code else self._final)[index] = endings.get(column.name, ())
        self._has_ended = np.zeros(parents, bool)
        self._moments = np.full(parents, np.nan)

    def leave_no_room(self, features: Tensor) -> np.ndarray:
        """Whether each row has a value that nothing follows, such as a death or the last date."""
        return _has_any(features, self._final)

    def are_past(self, parents: np.ndarray, features: Tensor, cells: pd.DataFrame) -> np.ndarray:
        """Whether each row comes after its parent's ending. The rows' own endings are noted."""
        moments = as_numbers(cells[self._order]) if self._order else np.full(len(cells), np.nan)
        is_past = self._has_ended[parents] & (moments != self._moments[parents])
        self._has_ended[parents] |= _has_any(features, self._of_codes)
        self._moments[parents] = moments
        return is_past


def _has_any(features: Tensor, codes: dict[int, tuple]) -> np.ndarray:
    found = np.zeros(len(features), bool)
    for index in filter(codes.get, codes):
        found |= np.isin(features[:, index].long().numpy(), codes[index])
    return found
