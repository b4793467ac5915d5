"""A column that lies close to another, such as a discharge to its admission."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from fedgen.tables.kinds import CATEGORY, DURATION, NUMBER, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.tables.rules.special import own_codes, without
from fedgen.text.dates import DAY
from fedgen.text.numbers import as_numbers

BELOW, ABOVE = "below", "above"
# Rounding to these decimals removes the error of subtracting two floats.
_DECIMALS = 9


class Difference(Recoding):
    """The model also learns how far `column` lies from the first of its `anchors` that is filled.

    The rules then put the column there.
    """

    kind: Literal["difference"] = "difference"
    column: str
    anchors: tuple[str, ...]
    # 1 or -1 if the column is always above or below. With 0 the side is a column of its own,
    # so that no bin of the distance lies across zero and blurs how often the order is broken.
    side: Literal[-1, 0, 1]
    # Between dates, times or durations, as opposed to numbers.
    is_duration: bool = False
    # For a date without a time: from the anchor's midnight, so that the distance is whole days.
    by_day: bool = False
    # For each source, its special codes. Until they are agreed, each site goes by its own rows.
    codes: tuple[tuple[float, ...], ...] | None = None

    @property
    def sources(self) -> tuple[str, ...]:
        return self.column, *self.anchors

    @property
    def distance_name(self) -> str:
        return f"{self.column} [distance]"

    @property
    def side_name(self) -> str:
        return f"{self.column} [side]"

    @property
    def added(self) -> dict[str, Kind]:
        distance: dict[str, Kind] = {self.distance_name: DURATION if self.is_duration else NUMBER}
        return distance if self.side else {self.side_name: CATEGORY, **distance}

    def never_fails(self, kinds: Mapping[str, Kind]) -> bool:
        return bool(self.codes) and all(kinds[name].is_ordered for name in self.sources)

    def forward(self, table: Table) -> NewCells:
        numbers, *anchors = (self._measured(table, place) for place in range(len(self.sources)))
        difference = (numbers - self.origins(anchors)).round(_DECIMALS)
        distance = abs(difference)
        if self.is_duration:
            distance = (distance * 1e6).round().astype("timedelta64[us]")
        if self.side:
            return {self.distance_name: distance}
        sides = np.select([difference < 0, difference >= 0], [BELOW, ABOVE], np.array(None))
        return {self.side_name: sides, self.distance_name: distance}

    def origins(self, anchors: list[np.ndarray]) -> np.ndarray:
        """Where each row's distance begins."""
        result = anchors[0]
        for cells in anchors[1:]:
            result = np.where(np.isnan(result), cells, result)
        return result - result % DAY if self.by_day else result

    def _measured(self, table: Table, place: int) -> np.ndarray:
        name = self.sources[place]
        numbers, is_date = as_numbers(table.frame[name]), table.kinds[name].is_date
        return without(numbers, self.codes[place] if self.codes else own_codes(numbers, is_date))
