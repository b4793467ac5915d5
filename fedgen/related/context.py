"""What a table's network is given beside a row: its ancestors, its place, and the rows before it.

All of it is in the encoding of `tables/columns.py`, and reuses those columns' bins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedgen.related.codes.history import repeats
from fedgen.related.joined import Places
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.kinds import INTEGER

# The network takes all later places as this one.
_LAST_PLACE = 1_000
# The first row of each bin of a place: 0, 1, 2, 3, 4, 6, 8, 11, ...
_PLACES = np.unique(np.r_[0, np.geomspace(1, _LAST_PLACE, 21)[:-1].round()])
_REPEATS = CategoryColumn(
    name="repeats", values=("previous", "earlier", "new"), counts=(1, 1, 1, 0, 0)
)


class Past(NamedTuple):
    """For each row, what its parent's earlier rows held. Each tensor is (rows, columns)."""

    previous: Tensor
    # Of the filled cells.
    sums: Tensor
    counts: Tensor


class Context:
    def __init__(
        self,
        ancestors: Sequence[Column],
        table_columns: Sequence[Column],
        rows: float,
        *,
        has_code: bool = False,
    ) -> None:
        """With `has_code` the table's first column is drawn beforehand, for all of its rows."""
        self._missing = torch.tensor(
            [column.missing for column in table_columns], dtype=torch.float64
        )
        self._above, self._previous = _telling(ancestors), _telling(table_columns)
        self._averaged = [i for i in self._previous if isinstance(table_columns[i], NumberColumn)]
        self._place = NumberColumn(
            name="place",
            kind=INTEGER,
            lows=tuple(_PLACES),
            highs=(*(_PLACES[1:] - 1), _LAST_PLACE),
            step=1,
            counts=(*(1 / (1 + _PLACES) ** 0.5), 0),
        )
        of_code = [_REPEATS, table_columns[0]] if has_code else []
        # The previous row comes last, so that the network takes it as the one to repeat.
        copied = [
            *(ancestors[i] for i in self._above),
            *[self._place] * 2,
            *of_code,
            *(table_columns[i] for i in (*self._averaged, *self._previous)),
        ]
        self.ancestor_names = [ancestors[i].name for i in self._above]
        # For each column of the previous row, the table's column that it echoes. A mean has none.
        echoed = [*[None] * len(self._averaged), *self._previous]
        self.echoes = dict(enumerate(echoed, start=len(copied) - len(echoed)))
        self.columns = [
            _copy(column, f"context {i}", rows, may_shrink=column not in (self._place, _REPEATS))
            for i, column in enumerate(copied)
        ]

    @property
    def fixed_columns(self) -> list[Column]:
        """Those that are known before any of the table's rows: its ancestors', and its place."""
        return self.columns[: len(self._above) + 2]

    def fixed(self, ancestors: Tensor, places: Places) -> Tensor:
        """(rows, fixed columns). `ancestors` has a row for each row."""
        place = np.stack([self._place.positions(place + 0.0) for place in places[1:]], axis=1)
        return torch.cat([ancestors[:, self._above], torch.from_numpy(place)], dim=1)

    def of_codes(self, codes: Tensor, people: np.ndarray) -> Tensor:
        """Whether each row's code is a repeat, and the next row's code, which the row foretells."""
        is_last = torch.from_numpy(np.diff(people, append=-1) != 0)
        following = codes.roll(-1).where(~is_last, int(self._missing[0]))
        return torch.stack([repeats(codes, people), following], dim=1).double()

    def of(self, early: Tensor, past: Past) -> Tensor:
        """(rows, context columns). `early` is `fixed`, and then any `of_codes`."""
        means = (past.sums / past.counts).where(past.counts > 0, self._missing)
        return torch.cat([early, means[:, self._averaged], past.previous[:, self._previous]], dim=1)

    def no_past(self, rows: int) -> Past:
        zeros = torch.zeros(rows, len(self._missing), dtype=torch.float64)
        return Past(zeros + self._missing, zeros, zeros.clone())

    def after(self, past: Past, rows: Tensor) -> Past:
        """The past of the rows that follow these."""
        is_filled = rows < self._missing
        return Past(rows, past.sums + rows * is_filled, past.counts + is_filled)

    def past_of(self, rows: Tensor, places: Places) -> Past:
        """What `after` would give one row at a time, for a whole table at once."""
        before = torch.from_numpy(places.before)
        previous = rows.roll(1, 0).where(before[:, None] > 0, self._missing)
        is_filled = previous < self._missing
        summed = previous * is_filled, is_filled.double()
        return Past(previous, *(_running_sums(cells, places.parents) for cells in summed))


def _running_sums(cells: Tensor, parents: np.ndarray) -> Tensor:
    """Each parent's apart. One running sum would let others' rounding move a mean across a bin."""
    return torch.tensor(pd.DataFrame(cells.numpy()).groupby(parents).cumsum().to_numpy())


def _telling(columns: Sequence[Column]) -> list[int]:
    return [i for i, column in enumerate(columns) if np.count_nonzero(column.counts) > 1]


def _copy(column: Column, name: str, rows: float, *, may_shrink: bool) -> Column:
    """Its counts add up to at most the table's rows, by which the network sizes its detail.

    Those of a smaller ancestor stay small, so that a few people are not told apart by heart.
    """
    total = float(sum(column.counts))
    scale = min(1, rows / total) if may_shrink else rows / total
    return column.model_copy(
        update={"name": name, "counts": tuple(scale * count for count in column.counts)}
    )
