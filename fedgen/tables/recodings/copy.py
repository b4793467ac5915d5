"""A column that only repeats another, such as a date that is stored again as a time."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import pandas as pd

from fedgen.tables.columns import Column
from fedgen.tables.recodings.base import NewCells, Recoding


class Copy(Recoding):
    """Neither the model nor the rules see `column`."""

    follows_rules: ClassVar[bool] = True

    kind: Literal["copy"] = "copy"
    column: str
    original: str

    @property
    def sources(self) -> tuple[str, ...]:
        return self.column, self.original

    @property
    def removed(self) -> tuple[str, ...]:
        return (self.column,)

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        return {self.column: frame[self.original]}

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        return {
            self.original if name == self.column else name: cell for name, cell in where.items()
        }
