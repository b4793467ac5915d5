"""A column that lies close to others, such as a discharge to its admission."""

from collections.abc import Mapping
from typing import Literal, cast

import numpy as np
import pandas as pd

from fedgen.tables.read import Kind, Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.tables.schema.columns import Column, NumberColumn, as_numbers
from fedgen.tables.schema.rounding import on_grid


class Difference(Recoding):
    """The model also learns how far `column` lies past the latest of its `anchors`."""

    kind: Literal["difference"] = "difference"
    column: str
    anchors: tuple[str, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.column, *self.anchors

    @property
    def name(self) -> str:
        return f"{self.column} [minus {', '.join(self.anchors)}]"

    @property
    def added(self) -> dict[str, Kind]:
        return {self.name: "number"}

    def forward(self, table: Table) -> NewCells:
        frame = table.frame
        return {self.name: (as_numbers(frame[self.column]) - self._anchor(frame)).round(6)}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        column, drawn = cast(NumberColumn, columns[self.column]), as_numbers(frame[self.column])
        computed = on_grid(self._anchor(frame) + as_numbers(frame[self.name]), column.step)
        numbers = np.where(np.isnan(computed + drawn), drawn, computed)
        return {self.column: column.from_numbers(numbers)}

    def _anchor(self, frame: pd.DataFrame) -> np.ndarray:
        return np.fmax.reduce([as_numbers(frame[name]) for name in self.anchors])
