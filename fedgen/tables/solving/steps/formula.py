"""Computes a column. Where the result is given, it solves for one of the terms."""

import re
from collections.abc import Collection

import numpy as np

from fedgen.tables.read.expressions import evaluate, with_names
from fedgen.tables.rules.kinds import Formula
from fedgen.tables.rules.terms import Term
from fedgen.tables.solving.rows import DrawnRows
from fedgen.tables.solving.steps.base import Step, nearest_moments
from fedgen.text.rounding import on_grid

# One round of the secant method solves a sum or a product. A divisor takes more.
_SECANT_ROUNDS = 8
_CYCLIC = re.compile(r"\b(quarter|month|week|day|day_of_year|weekday|hour) ?\(")


class FormulaStep(Step):
    def __init__(self, formula: Formula, skips_codes: bool, computed: Collection[str]) -> None:
        """`computed` are the columns that some formula or lookup makes."""
        self._name, *self._inputs = formula.columns
        self._expression, self._skips_codes, self._computed = (
            formula.expression,
            skips_codes,
            computed,
        )

    def apply(self, rows: DrawnRows) -> None:
        result = evaluate(self._expression, lambda name: self._cells(rows, name))
        applies = ~np.isnan(result + self._cells(rows, self._name))
        rounded = on_grid(result, self._step(rows))
        rows.put(self._name, applies & ~rows.is_pinned(Term(self._name)), rounded)

    def deduce(self, rows: DrawnRows) -> None:
        unknown = self._unknown_inputs(rows)
        self._solve(rows, rows.is_pinned(Term(self._name)) & (unknown == 1))
        self.apply(rows)
        rows.pin(Term(self._name), unknown == 0)

    def adjust_inputs(self, rows: DrawnRows) -> None:
        self._solve(rows, rows.is_pinned(Term(self._name)))

    def _solve(self, rows: DrawnRows, where: np.ndarray) -> None:
        """Each free term in turn moves within its range. Only a last try may leave the range."""
        if not where.any():
            return
        names = sorted(self._inputs, key=lambda n: (n in self._computed, -_resolution(rows, n)))
        for extent in (rows.extent, rows.limits):
            for name in names:
                is_off = where & ~rows.is_pinned(Term(name)) & self._is_off(rows)
                if is_off.any():
                    solved = rows[name].copy()
                    solved[is_off] = self._solution(
                        rows, name, np.flatnonzero(is_off), extent(name)
                    )
                    rows.put(name, is_off, solved)
        for name in names:
            rows.pin(Term(name), where)

    def _solution(
        self, rows: DrawnRows, name: str, chosen: np.ndarray, extent: tuple[float, float]
    ) -> np.ndarray:
        column, slack = rows.number_column(name), self._slack(rows)

        def error(tried: np.ndarray, places: np.ndarray | slice = slice(None)) -> np.ndarray:
            chosen_cells = chosen[places]
            result = evaluate(
                self._expression, lambda n: tried if n == name else rows[n][chosen_cells]
            )
            return result - rows[self._name][chosen_cells]

        best = rows[name][chosen]
        cyclic = _CYCLIC.search(with_names(self._expression, lambda name: ""))
        if not cyclic:
            # A wide first stride sees the slope of a result that moves in steps, such as an age.
            earlier, latest = best + (np.ptp(rows.extent(name)) or 1) / 4, best
            for _ in range(_SECANT_ROUNDS):
                with np.errstate(all="ignore"):
                    move = error(latest) * (latest - earlier) / (error(latest) - error(earlier))
                earlier, latest = latest, np.where(np.isfinite(move), latest - move, latest)
                tried = on_grid(latest.clip(*extent), column.step)
                best = np.where(abs(error(tried)) < abs(error(best)), tried, best)
        if not column.kind.is_date:
            return best
        by_hours = bool(cyclic and cyclic[1] == "hour")
        return nearest_moments(best, by_hours, lambda *tried: abs(error(*tried)) <= slack)

    def _is_off(self, rows: DrawnRows) -> np.ndarray:
        result = evaluate(self._expression, lambda name: self._cells(rows, name))
        return abs(result - self._cells(rows, self._name)) > self._slack(rows)

    def _unknown_inputs(self, rows: DrawnRows) -> np.ndarray:
        return np.sum([~rows.is_pinned(Term(name)) for name in self._inputs], axis=0)

    def _cells(self, rows: DrawnRows, name: str) -> np.ndarray:
        return rows.measured(name, self._skips_codes)

    def _step(self, rows: DrawnRows) -> float:
        """Most of a column's numbers may be multiples of ten without having been rounded so."""
        column = rows.number_column(self._name)
        return min(1, column.step) if column.kind.is_numeric else column.step

    def _slack(self, rows: DrawnRows) -> float:
        return self._step(rows) / 2 + 1e-9


def _resolution(rows: DrawnRows, name: str) -> float:
    """How many values the column can take. The finest one can meet a result most exactly."""
    step = rows.number_column(name).step
    return float(np.ptp(rows.extent(name))) / step if step else np.inf
