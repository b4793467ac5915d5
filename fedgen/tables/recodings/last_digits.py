"""The last digits of integers that are too long for a float64, which holds fifteen."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import INTEGER, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.text.cells import LARGEST_EXACT
from fedgen.text.numbers import as_numbers
from fedgen.text.output import MAX_INTEGER

# Far more than a float64 can be off by, for any int64.
_MODULUS = 10_000


class LastDigits(Recoding):
    follows_rules: ClassVar[bool] = True

    kind: Literal["last_digits"] = "last_digits"
    column: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return f"{self.column} [last digits]"

    @property
    def added(self) -> dict[str, Kind]:
        return {self.name: INTEGER}

    def forward(self, table: Table) -> NewCells:
        return {self.name: as_numbers(table.frame[self.column] % _MODULUS)}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        column, ending = columns[self.column], columns[self.name]
        if not isinstance(column, NumberColumn) or not isinstance(ending, NumberColumn):
            return {}
        if max(-column.lows[0], column.highs[-1]) > MAX_INTEGER - _MODULUS:
            return {}
        drawn, digits = (as_numbers(frame[name]) for name in (self.column, self.name))
        rough, wanted = (np.nan_to_num(numbers).astype(np.int64) for numbers in (drawn, digits))
        shift = (wanted - rough + _MODULUS // 2) % _MODULUS - _MODULUS // 2
        exact = rough + shift * (np.abs(drawn) >= LARGEST_EXACT)
        return {self.column: pd.arrays.IntegerArray(exact, np.isnan(drawn))}

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        wanted: Any = where.get(self.column)
        choices = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        whole = [int(str(c)) for c in choices if str(c).removeprefix("-").isdecimal()]
        if not (long := [number for number in whole if LARGEST_EXACT <= abs(number) < MAX_INTEGER]):
            return where
        if len(choices) > 1:
            raise FedgenError(f"Ask for one number as long as {long[0]} in {self.column!r}.")
        return where | {self.column: int(float(long[0])), self.name: long[0] % _MODULUS}
