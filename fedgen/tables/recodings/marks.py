"""What a cell says beside its value: that it is censored, as in <0.01, or its UTC offset."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.tables.read import Kind, Table
from fedgen.tables.read.dates import offset_of
from fedgen.tables.read.dtype_names import zone_of
from fedgen.tables.read.numbers import limit_of
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.tables.schema.columns import Column, NumberColumn
from fedgen.tables.schema.dtypes import localized
from fedgen.tables.schema.rounding import written_out

_NO_MARK = "none"


class Marks(Recoding):
    """The column keeps the limit or the clock time, and the mark is a category beside it.

    Samples have the column as text, since no dtype holds both.
    """

    follows_rules: ClassVar[bool] = True

    kind: Literal["marks"] = "marks"
    column: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return f"{self.column} [mark]"

    @property
    def added(self) -> dict[str, Kind]:
        return {self.name: "category"}

    def forward(self, table: Table) -> NewCells:
        marks = table.marks_of(self.column)
        if zone := zone_of(table.dtypes.get(self.column)):
            moments = localized(table.frame[self.column], zone)
            marks = moments.map(lambda moment: offset_of(str(moment)), na_action="ignore")
        plain = np.where(table.frame[self.column].isna(), np.array(None), _NO_MARK)
        return {self.name: np.where(marks.notna(), marks.astype(object), plain)}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        column, rows = columns[self.column], self._rows_by_mark(columns)
        if not isinstance(column, NumberColumn) or not rows.keys() - {_NO_MARK}:
            return {}
        # A date without an offset could not be compared with the others.
        usual = max(rows, key=rows.__getitem__) if column.kind == "date" else _NO_MARK
        texts = [
            _written(value, usual if pd.isna(mark) else mark, column)
            for value, mark in zip(frame[self.column], frame[self.name], strict=True)
        ]
        return {self.column: pd.Series(np.array(texts, dtype=object), dtype=object)}

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        marks = self._rows_by_mark(columns)
        if self.column not in where or columns[self.column].kind == "date" or len(marks) < 2:
            return where
        others, wanted = dict(where), where[self.column]
        choices = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        censored = [c for c in choices if isinstance(c, str) and limit_of(c) is not None]
        if not censored:
            is_empty = [not isinstance(c, slice) and (pd.isna(c) or c == "") for c in choices]
            return where | {self.name: list({None if one else _NO_MARK for one in is_empty})}
        if len(censored) < len(choices):
            raise FedgenError(
                f"Ask for {censored[0]!r} or for numbers in {self.column!r}, not both."
            )
        del others[self.column]
        return others | {self.name: censored}

    def _rows_by_mark(self, columns: Mapping[str, Column]) -> dict[str, float]:
        known = columns[self.name]
        return dict(zip(getattr(known, "values", ()), known.counts, strict=False))


def _written(value: pd.Timestamp | float, mark: str, column: NumberColumn) -> str | None:
    if isinstance(value, pd.Timestamp):
        return value.isoformat() + ("" if mark == _NO_MARK else mark)
    if mark != _NO_MARK and column.kind != "date":
        return mark
    return None if pd.isna(value) else written_out(value, column.step)
