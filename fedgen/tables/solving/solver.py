"""Makes drawn rows keep a model's rules. It knows nothing of the generator that drew them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.tables.columns import Column
from fedgen.tables.recodings.base import Recoding, with_cells
from fedgen.tables.recodings.calendar import Calendar
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.recodings.marks import Marks
from fedgen.tables.rules.kinds import Dependency, Formula, Tie
from fedgen.tables.rules.plan import RulePlan
from fedgen.tables.rules.rulebook import RuleBook
from fedgen.tables.rules.terms import Term
from fedgen.tables.solving.rows import DrawnRows, Pins
from fedgen.tables.solving.steps.base import Step
from fedgen.tables.solving.steps.formula import FormulaStep
from fedgen.tables.solving.steps.lookup import LookupStep
from fedgen.tables.solving.steps.orders import Orders
from fedgen.tables.solving.steps.tie import TieStep


class Settled(NamedTuple):
    frame: pd.DataFrame
    # The rows in which pinned cells, or rules that compete for a column, left no way to keep all.
    is_broken: np.ndarray


class Solver:
    def __init__(
        self, book: RuleBook, recodings: Sequence[Recoding], columns: Mapping[str, Column]
    ) -> None:
        self._book, self._columns = book, columns
        ties = {
            recoding.column: recoding for recoding in recodings if isinstance(recoding, Difference)
        }
        lookups = {
            recoding.dependency: recoding
            for recoding in recodings
            if isinstance(recoding, Combination)
        }
        calendars = {
            recoding.column: recoding for recoding in recodings if isinstance(recoding, Calendar)
        }
        anchored = (
            Tie(anchor, name) for name, difference in ties.items() for anchor in difference.anchors
        )
        plan = RulePlan([*(rule for rule in book.rules if not isinstance(rule, Tie)), *anchored])
        self._orders, self._sequence = Orders(plan.orders, book.skip_codes), plan.sequence()
        self._computed = {name for name in columns if plan.is_computed(name)}
        self._steps: dict[Term, Step] = {}
        used = {*map(Term, self._orders.columns), *plan.makers}
        for node in self._sequence:
            if (rule := plan.makers.get(node)) is None:
                continue
            if isinstance(rule, Tie):
                self._steps[node] = TieStep(ties[rule.column], calendars.get(rule.column))
                used.update(map(Term, ties[rule.column].anchors))
            elif isinstance(rule, Formula):
                self._steps[node] = FormulaStep(rule, str(rule) in book.skip_codes, self._computed)
            elif isinstance(rule, Dependency):
                movable = [key for key in rule.keys if not key.function and key not in used]
                self._steps[node] = LookupStep(lookups[rule], columns, movable, book.given)
            used.update(rule.inputs)
        self._lookups = [LookupStep(lookup, columns, (), book.given) for lookup in lookups.values()]
        self._marks = [
            recoding
            for recoding in recodings
            if isinstance(recoding, Marks) and Term(recoding.column) in used
        ]

    def settle(
        self, frame: pd.DataFrame, seed: str, pins: Pins | None = None, *, exact: bool = False
    ) -> Settled:
        """Changes as few of the cells as the rules call for, and none that is pinned or given.

        A pinned result of a formula may be met only to the rounding of its terms. With `exact`
        it is then computed again.
        """
        if not self._sequence:
            return Settled(frame, np.zeros(len(frame), bool))
        given = dict.fromkeys(self._book.given, np.ones(len(frame), bool))
        rows = DrawnRows(frame, self._columns, self._book.limits, {**(pins or {}), **given}, seed)
        for marks in self._marks:
            self._pin_censored(rows, marks)
        if rows.pins:
            self._deduce(rows)
            self._apply(rows)
            for step in reversed(self._steps.values()):
                step.adjust_inputs(rows)
        for node, step in self._steps.items():
            if exact and isinstance(step, FormulaStep) and node.column not in given:
                rows.pins.pop(node, None)
        self._apply(rows)
        broken = [self._orders.broken(rows), *(step.broken(rows) for step in self._lookups)]
        is_broken = np.any([*broken, rows.past_limits()], axis=0)
        return Settled(with_cells(frame, rows.changed_cells()), is_broken)

    def _pin_censored(self, rows: DrawnRows, marks: Marks) -> None:
        """A cell that will read <0.01 counts as 0.01, and the other cells give way to it.

        Where they cannot, since they are pinned, it loses its mark.
        """
        limits, term = marks.limits(rows.frame, self._columns), Term(marks.column)
        is_drawn = ~np.isnan(limits) & ~rows.is_pinned(term)
        rows.put(marks.column, is_drawn, limits)
        is_lost = is_drawn & self._orders.rules_out(rows, marks.column)
        is_lost &= ~rows.is_pinned(Term(marks.name))
        rows.put(marks.name, is_lost, marks.plain_code(self._columns))
        rows.pin(term, ~np.isnan(limits) & ~is_lost)

    def _deduce(self, rows: DrawnRows) -> None:
        """Repeats until no further cell is pinned."""
        while True:
            pinned_before = rows.pinned_cells
            for step in self._steps.values():
                step.deduce(rows)
            if rows.pinned_cells == pinned_before:
                return

    def _apply(self, rows: DrawnRows) -> None:
        settled: set[str] = set()
        for node in self._sequence:
            if node in self._steps:
                self._steps[node].apply(rows)
            if not node.function and node.column in self._orders.columns:
                if node.column not in self._computed:
                    self._orders.clamp(rows, node.column, settled)
                settled.add(node.column)
