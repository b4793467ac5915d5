"""A part of a rule that stands for a column, or for something about it."""

from dataclasses import dataclass

import pandas as pd

from fedgen.tables.read.expressions import evaluate, quoted
from fedgen.text.numbers import as_numbers


@dataclass(frozen=True)
class Term:
    """A column, whether it is empty, a part of its date, or the band in which its number lies."""

    column: str
    function: str = ""
    # Each is the lowest number of a band.
    cuts: tuple[float, ...] = ()

    def __str__(self) -> str:
        arguments = ", ".join([quoted(self.column), *self._written_cuts])
        return f"{self.function}({arguments})" if self.function else arguments

    @property
    def _written_cuts(self) -> list[str]:
        return [repr(cut).removesuffix(".0") for cut in self.cuts]

    def in_words(self) -> str:
        if self.function == "empty":
            return f"whether {quoted(self.column)} is empty"
        if self.cuts:
            return f"whether {quoted(self.column)} reaches {' or '.join(self._written_cuts)}"
        return (
            f"the {self.function.replace('_', ' ')} of {quoted(self.column)}"
            if self.function
            else str(self)
        )


def term_cells(term: Term, frame: pd.DataFrame) -> pd.Series:
    """Text stays text, and all else becomes float64."""
    cells = frame[term.column]
    if term.function == "empty":
        return cells.isna().astype(float)
    if pd.api.types.is_string_dtype(cells.dtype):
        return cells
    return pd.Series(evaluate(str(term), lambda name: as_numbers(cells)), index=frame.index)
