"""`c = a * b`: a column is computed from others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedgen.tables.read.expressions import columns_in, evaluate, quoted, with_names
from fedgen.tables.rules.kinds.base import Rule, RuleCounts, RuleText
from fedgen.tables.rules.measures import CountedRows, Measures
from fedgen.tables.rules.terms import Term


@dataclass(frozen=True)
class Formula(Rule):
    column: str
    expression: str

    computes = True

    @classmethod
    def parse(cls, text: RuleText) -> list[Self]:
        if text.signs not in (["="], ["=="]):
            return []
        computed, expression = text.sides if text.sides[0] in text.names else text.sides[::-1]
        if not columns_in(expression):
            raise ValueError("a formula needs a column on each side")
        evaluate(expression, lambda name: np.ones(1))
        return [cls(text.column(computed), with_names(expression, lambda n: quoted(text.names[n])))]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *columns_in(self.expression)

    @property
    def is_copy(self) -> bool:
        return self.expression == quoted(self.columns[1])

    def __str__(self) -> str:
        return f"{quoted(self.column)} = {self.expression}"

    def in_words(self, of_dates: bool) -> str:
        return f"{quoted(self.column)} is computed as {self.expression}."

    @property
    def output(self) -> Term:
        return Term(self.column)

    @property
    def inputs(self) -> list[Term]:
        return [Term(name) for name in self.columns[1:]]

    def renamed(self, new_name: Callable[[str], str]) -> Self:
        expression = with_names(self.expression, lambda name: quoted(new_name(name)))
        return replace(self, column=new_name(self.column), expression=expression)

    def count(self, rows: CountedRows) -> RuleCounts:
        counts = self.count_misses(rows.plain)
        more = self.count_misses(rows.with_codes).broken - counts.broken
        return counts._replace(broken_by_codes=max(0, more), **self._count_drawbacks(rows.plain))

    def count_misses(self, site: Measures) -> RuleCounts:
        given = site.numbers[self.column]
        computed = evaluate(self.expression, site.numbers.__getitem__)
        result_slack = slack = site.slack(self.column, given)
        for name in self.columns[1:]:
            if site.step(name) < 1 and site.kinds[name].is_numeric:
                cells = site.numbers[name]
                nudged = {**site.numbers, name: cells + site.slack(name, cells)}
                slack = slack + abs(evaluate(self.expression, nudged.__getitem__) - computed)
        applies = ~np.isnan(given + computed)
        errors = abs(given - computed)[applies]
        by_chance = abs(np.roll(given[applies], 1) - computed[applies])
        flags = errors > slack[applies], by_chance > slack[applies], errors > result_slack[applies]
        counts = RuleCounts(len(errors), *(int(flag.sum()) for flag in flags))
        is_filled = ~np.isnan(sum(site.numbers[name] for name in self.columns))
        return counts._replace(undefined=int((is_filled & ~applies).sum()))

    def _count_drawbacks(self, site: Measures) -> dict[str, int]:
        given, inputs = site.numbers[self.column], self.columns[1:]
        computed = evaluate(self.expression, site.numbers.__getitem__)
        if not (applies := ~np.isnan(given + computed)).any():
            return {}
        cells = {name: site.numbers[name][applies] for name in inputs}
        is_blunt = np.zeros(applies.sum(), bool)
        for name in inputs:
            nudged = {**cells, name: cells[name] + site.step(name)}
            change = abs(evaluate(self.expression, nudged.__getitem__) - computed[applies])
            is_blunt |= change < 0.99 * site.step(self.column)
        shuffled = {name: np.roll(cells[name], place) for place, name in enumerate(inputs)}
        results = evaluate(self.expression, shuffled.__getitem__)
        low, high = np.quantile(given[applies], [0.01, 0.99])
        return {
            "blunt": int(is_blunt.sum()),
            "stray": int(((results < low) | (results > high)).sum()),
        }

    def without_rare_hits(self, counts: RuleCounts, min_count: int) -> RuleCounts:
        """A formula with a constant could otherwise ask whether any row holds a value."""
        if counts.rows < min_count:
            return RuleCounts()
        if counts.undefined < min_count:
            counts = counts._replace(undefined=0)
        misses = {name: getattr(counts, name) for name in ("broken", "broken_by_chance", "inexact")}
        rare = [name for name, rows in misses.items() if counts.rows - rows < min_count]
        return counts._replace(**dict.fromkeys(rare, counts.rows))
