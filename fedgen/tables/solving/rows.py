"""Drawn rows while the rules settle them."""

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
import pandas as pd

from fedgen.compute import generator_for
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.read.expressions import evaluate
from fedgen.tables.recodings.base import NewCells
from fedgen.tables.rules.rulebook import Limits
from fedgen.tables.rules.special import agreed_codes, without
from fedgen.tables.rules.terms import Term
from fedgen.text.numbers import as_numbers

# What a column of placeholders holds in a filled cell, until the rows are numbered.
PRESENT = "present"
# By column, the rows whose cell the user gave.
Pins = Mapping[str, np.ndarray]


def as_floats(column: Column, cells: pd.Series) -> np.ndarray:
    """Numbers as they are, and categories by their codes. NaN is an empty cell."""
    if isinstance(column, NumberColumn):
        return as_numbers(cells)
    codes = column.encode(cells)
    return np.where(codes == column.missing, np.nan, codes)


def as_cells(column: Column, floats: np.ndarray) -> pd.Series:
    if isinstance(column, NumberColumn):
        return pd.Series(column.from_numbers(floats))
    texts = column.values if isinstance(column, CategoryColumn) else [PRESENT]
    codes = np.nan_to_num(floats, nan=column.missing).astype(np.int64)
    return pd.Series(np.array([*texts, None, None], dtype=object)[codes], dtype=object)


class DrawnRows:
    """Each column is an array of `as_floats`. A pinned cell is one that no rule may change."""

    def __init__(
        self,
        frame: pd.DataFrame,
        columns: Mapping[str, Column],
        limits: Iterable[Limits],
        pins: Pins,
        seed: str,
    ) -> None:
        self.columns, self.frame, self._seed = columns, frame, seed
        self._limits = {limit.column: limit for limit in limits}
        self._cells: dict[str, np.ndarray] = {}
        self._changed: set[str] = set()
        self.pins = {Term(name): mask for name, mask in pins.items() if mask.any()}
        # Cells that were put where a pinned one needs them. An order may still move them.
        self.placed: dict[str, np.ndarray] = {}
        self.none = np.zeros(len(frame), bool)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._cells:
            self._cells[name] = as_floats(self.columns[name], self.frame[name])
        return self._cells[name]

    def number_column(self, name: str) -> NumberColumn:
        return cast(NumberColumn, self.columns[name])

    def measured(self, name: str, skips_codes: bool = True) -> np.ndarray:
        """NaN in place of special codes."""
        return without(self[name], agreed_codes(self.number_column(name)) if skips_codes else ())

    def term(self, term: Term) -> np.ndarray:
        return evaluate(str(term), self.__getitem__)

    def put(self, name: str, where: np.ndarray, floats: np.ndarray | float) -> None:
        if where.any():
            self._cells[name] = np.where(where, floats, self[name])
            self._changed.add(name)

    @property
    def pinned_cells(self) -> int:
        return sum(int(mask.sum()) for mask in self.pins.values())

    def is_pinned(self, term: Term) -> np.ndarray:
        whole = self.pins.get(Term(term.column), self.none)
        return whole | self.pins.get(term, self.none) if term.function == "empty" else whole

    def pin(self, term: Term, where: np.ndarray) -> None:
        if where.any():
            node = term if term.function == "empty" else Term(term.column)
            self.pins[node] = self.is_pinned(node) | where

    def uniforms(self, purpose: str) -> np.ndarray:
        return generator_for(self._seed, purpose).random(len(self.none))

    def filled(self, name: str) -> np.ndarray:
        """The column, with each gap drawn from the column's own counts."""
        column, cells = self.columns[name], self[name]
        if not np.isnan(cells).any() or not any(counts := column.counts[: column.missing]):
            return cells
        ends = np.cumsum([0, *counts])
        encoded = np.interp(self.uniforms(name) * ends[-1], ends, np.arange(len(ends)))
        drawn = column.numbers(encoded) if isinstance(column, NumberColumn) else np.floor(encoded)
        return np.where(np.isnan(cells), drawn, cells)

    def limits(self, name: str) -> tuple[float, float]:
        limit = self._limits.get(name, Limits(column=name))
        return (
            -np.inf if limit.low is None else limit.low,
            np.inf if limit.high is None else limit.high,
        )

    def extent(self, name: str, *neighbours: str) -> tuple[float, float]:
        """The range of these columns' measurements, within the limits of the first."""
        ends = []
        for column in map(self.number_column, (name, *neighbours)):
            ends += [*without(np.array([*column.lows, *column.highs]), agreed_codes(column))]
        low, high = np.clip([np.nanmin(ends), np.nanmax(ends)], *self.limits(name))
        return low, high

    def past_limits(self) -> np.ndarray:
        is_past = self.none
        for name in self._changed & self._limits.keys():
            low, high = self.limits(name)
            is_past = is_past | (self[name] < low) | (self[name] > high)
        return is_past

    def changed_cells(self) -> NewCells:
        return {name: as_cells(self.columns[name], self[name]) for name in self._changed}
