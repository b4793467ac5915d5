"""A date that mostly lies between two given ones, such as a dose within its stay."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import CATEGORY, NUMBER, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import on_grid

_EARLY, _INSIDE, _LATE = "early", "inside", "late"
_HOUR = 3600.0


class Within(Recoding):
    """The model learns whether the date is inside, and what share of the room left it uses up.

    Gaps between a parent's rows would add up past the end. Shares of what is left cannot.
    """

    kind: Literal["within"] = "within"
    column: str
    start: str
    end: str
    # The column's cell in the row before, which it never precedes.
    previous: str

    @property
    def sources(self) -> tuple[str, ...]:
        return self.column, self.start, self.end, self.previous

    @property
    def added(self) -> dict[str, Kind]:
        return {f"{self.column} [place]": CATEGORY, f"{self.column} [share]": NUMBER}

    def forward(self, table: Table) -> NewCells:
        moments, start, end, _ = (as_numbers(table.frame[name]) for name in self.sources)
        places = np.select([moments < start, moments <= end], [_EARLY, _INSIDE], _LATE).astype(
            object
        )
        places[np.isnan(moments + start + end)] = None
        origins, lengths = self._scale(table.frame, places)
        shares = np.where(pd.isna(places), np.nan, (moments - origins) / lengths).round(6)
        return dict(zip(self.added, (places, shares), strict=True))

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        if not isinstance(column := columns[self.column], NumberColumn):
            return {}
        drawn, start, end, previous = (as_numbers(frame[name]) for name in self.sources)
        places, shares = (frame[name] for name in self.added)
        places = places.fillna(_INSIDE).to_numpy()
        origins, lengths = self._scale(frame, places)
        moments = on_grid(
            origins + lengths * pd.to_numeric(shares).fillna(0).to_numpy(), column.step
        )
        # Rounding must not take a moment out.
        step = column.step or 1e-6
        inside = moments.clip(np.ceil(start / step) * step, np.floor(end / step) * step)
        moments = np.where(places == _INSIDE, inside, moments)
        moments = np.fmax(np.where(np.isnan(start + end), drawn, moments), previous)
        return {self.column: column.from_numbers(np.where(np.isnan(drawn), np.nan, moments))}

    def _scale(self, frame: pd.DataFrame, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where a share of 0 lies, and how far one of 1 reaches from there."""
        start, end, previous = (as_numbers(frame[name]) for name in self.sources[1:])
        first, whole = np.fmax(start, previous), np.fmax(end - start, _HOUR)
        cases = [places == _EARLY, places == _LATE]
        origins = np.select(cases, [start, np.fmax(end, previous)], first)
        return origins, np.select(cases, [-whole, whole], np.fmax(end - first, 1e-6))
