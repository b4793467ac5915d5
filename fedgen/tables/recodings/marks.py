"""What a cell says beside its value: that it is censored, as in <0.01, or its UTC offset."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import CATEGORY, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.text.dates import offset_of
from fedgen.text.dtype_names import zone_of
from fedgen.text.numbers import READERS, as_numbers, limit_of
from fedgen.text.output import localized
from fedgen.text.rounding import written_out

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
        return {self.name: CATEGORY}

    def forward(self, table: Table) -> NewCells:
        marks = table.marks_of(self.column)
        if zone := zone_of(table.dtypes.get(self.column)):
            moments = localized(table.frame[self.column], zone)
            marks = moments.map(lambda moment: offset_of(str(moment)), na_action="ignore")
        plain = np.where(table.frame[self.column].isna(), np.array(None), _NO_MARK)
        return {self.name: np.where(marks.notna(), marks.astype(object), plain)}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        column, rows = columns[self.column], self._rows_by_mark(columns)
        if not isinstance(column, NumberColumn) or not self.are_written(columns):
            return {}
        # A date without an offset could not be compared with the others.
        usual = max(rows, key=rows.__getitem__) if column.kind.is_date else _NO_MARK
        texts = [
            _written(value, usual if pd.isna(mark) else mark, column)
            for value, mark in zip(frame[self.column], frame[self.name], strict=True)
        ]
        return {self.column: pd.Series(np.array(texts, dtype=object), dtype=object)}

    def are_written(self, columns: Mapping[str, Column]) -> bool:
        """Whether any mark was common enough to leave a site."""
        return bool(self._rows_by_mark(columns).keys() - {_NO_MARK})

    def limits(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> np.ndarray:
        """For each row the number in its mark, or NaN."""
        limits = {mark: _limit(mark, columns[self.column]) for mark in self._rows_by_mark(columns)}
        return as_numbers(frame[self.name].map(limits).astype("float64"))

    def plain_code(self, columns: Mapping[str, Column]) -> float:
        """That of a cell without a mark, in the added column."""
        marks = list(self._rows_by_mark(columns))
        return marks.index(_NO_MARK) if _NO_MARK in marks else np.nan

    def rewrite_where(self, where: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Any]:
        marks, column = self._rows_by_mark(columns), columns[self.column]
        if self.column not in where or len(marks) < 2:
            return where
        others, wanted = dict(where), where[self.column]
        choices = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        if column.kind.is_date:
            offsets = [None if isinstance(c, slice) else offset_of(str(c)) for c in choices]
            return where | {self.name: offsets} if offsets and all(offsets) else where
        censored = [c for c in choices if isinstance(c, str) and limit_of(c) is not None]
        if not censored:
            is_empty = [not isinstance(c, slice) and (pd.isna(c) or c == "") for c in choices]
            plain = {None if one else _NO_MARK for one in is_empty}
            ranges = [choice for choice in choices if isinstance(choice, slice)]
            inside = [m for m in marks if any(_lies_in(m, column, ends) for ends in ranges)]
            return where | {self.name: [*plain, *inside]}
        if len(censored) < len(choices):
            raise FedgenError(
                f"Ask for {censored[0]!r} or for numbers in {self.column!r}, not both."
            )
        del others[self.column]
        return others | {self.name: censored}

    def _rows_by_mark(self, columns: Mapping[str, Column]) -> dict[str, float]:
        known = columns[self.name]
        return dict(zip(getattr(known, "values", ()), known.counts, strict=False))


def _limit(mark: str, column: Column) -> float:
    """Of the two readings of <1.000, the one that lies nearer to the column's range."""
    readings = [n for read in READERS.values() if (n := read(limit_of(mark) or "")) is not None]
    if not readings or not isinstance(column, NumberColumn):
        return np.nan
    numbers = np.array(readings, dtype=float)
    return float(numbers[abs(column.clipped(numbers) - numbers).argmin()])


def _lies_in(mark: str, column: Column, ends: slice) -> bool:
    """Whether all that the mark may stand for does: <0.01 lies in ..0.5, and >89 in 65.. ."""
    is_below = mark.startswith(("<", "≤"))
    far, near = (ends.start, ends.stop) if is_below else (ends.stop, ends.start)
    limit = _limit(mark, column)
    # `where` itself refuses an end that is no number.
    gap = 0 * limit if near is None else pd.to_numeric(str(near), errors="coerce") - limit
    return far is None and bool(gap >= 0 if is_below else gap <= 0)


def _written(value: pd.Timestamp | float, mark: str, column: NumberColumn) -> str | None:
    if isinstance(value, pd.Timestamp):
        return value.isoformat() + ("" if mark == _NO_MARK else mark)
    if mark != _NO_MARK and not column.kind.is_date:
        return mark
    return None if pd.isna(value) else written_out(value, column.step)
