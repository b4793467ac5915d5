"""A site's rows, as rules are counted on them."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
import pandas as pd

from fedgen.tables.kinds import Kind
from fedgen.tables.rules.special import own_codes, without
from fedgen.text.numbers import as_numbers

# Enough for numbers that were once float32.
_RELATIVE_ERROR = 2e-7
_ROWS_FOR_A_STEP = 2000


class Measures:
    """A site's numbers and dates, with its rows in random order."""

    def __init__(self, numbers: Mapping[str, np.ndarray], kinds: Mapping[str, Kind]) -> None:
        self.numbers, self.kinds = numbers, kinds
        self.step = cache(self._step)

    def _step(self, name: str) -> float:
        """Most of a column's numbers may be multiples of ten without having been rounded so."""
        cells, kind = self.numbers[name], self.kinds[name]
        step = kind.ordered.step_of(cells[np.isfinite(cells)][:_ROWS_FOR_A_STEP], 0)
        return min(1, step) if kind.is_numeric else step

    def slack(self, name: str, values: np.ndarray) -> np.ndarray:
        step = self.step(name)
        return step / 2 * (1 + 1e-6) + _RELATIVE_ERROR * abs(values) * (step == 0) + 1e-9


class CountedRows:
    """`names` are the columns to read as numbers, both without and with their special codes."""

    def __init__(
        self, frame: pd.DataFrame, kinds: Mapping[str, Kind], names: Iterable[str]
    ) -> None:
        self.frame = frame
        ordered = [name for name in names if kinds[name].is_ordered]
        self.plain = Measures({name: measured(frame, name, kinds[name]) for name in ordered}, kinds)
        self.with_codes = Measures({name: as_numbers(frame[name]) for name in ordered}, kinds)


def measured(frame: pd.DataFrame, name: str, kind: Kind) -> np.ndarray:
    """NaN in place of special codes."""
    numbers = as_numbers(frame[name])
    return without(numbers, own_codes(numbers, kind.is_date))
