"""`a <= b`: one column never lies above another."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedgen.tables.kinds import Kind
from fedgen.tables.read.expressions import quoted
from fedgen.tables.rules.kinds.base import PairRule, RuleCounts, RuleText
from fedgen.tables.rules.measures import CountedRows, Measures
from fedgen.text.dates import DAY


@dataclass(frozen=True)
class Order(PairRule):
    low: str
    high: str
    is_strict: bool = False
    # `date(low) <= high`: any time of the last day will do, as for a deadline.
    by_day: bool = False

    @classmethod
    def parse(cls, text: RuleText) -> list[Self]:
        if not text.signs or not all(sign[0] in "<>" for sign in text.signs):
            return []
        orders = []
        for sides, sign in zip(itertools.pairwise(text.sides), text.signs, strict=True):
            low, high = sides if sign[0] == "<" else sides[::-1]
            is_strict, day = "=" not in sign, re.fullmatch(r"date ?\((.+)\)", low)
            if day and is_strict:
                raise ValueError("a day is compared as in date(a) <= b")
            orders.append(
                cls(text.column(day[1] if day else low), text.column(high), is_strict, bool(day))
            )
        return orders

    @property
    def columns(self) -> tuple[str, ...]:
        return self.low, self.high

    def __str__(self) -> str:
        low = f"date({quoted(self.low)})" if self.by_day else quoted(self.low)
        return f"{low} {'<' if self.is_strict else '<='} {quoted(self.high)}"

    def is_broken(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        low = low - low % DAY if self.by_day else low
        return low >= high if self.is_strict else low > high

    def misfit(self, kinds: Mapping[str, Kind]) -> str | None:
        if self.by_day and not kinds[self.low].is_date:
            return f"needs dates, but {self.low!r} has the kind {kinds[self.low]}."
        return super().misfit(kinds)

    def in_words(self, of_dates: bool) -> str:
        below, above = ("before", "after") if of_dates else ("less than", "more than")
        relation = f"always {above}" if self.is_strict else f"never {below}"
        day = "the day of " if self.by_day else ""
        return f"{quoted(self.high)} is {relation} {day}{quoted(self.low)}."

    def renamed(self, new_name: Callable[[str], str]) -> Self:
        return replace(self, low=new_name(self.low), high=new_name(self.high))

    def count(self, rows: CountedRows) -> RuleCounts:
        counts = self._count(rows.plain)
        more = self._count(rows.with_codes).broken - counts.broken
        return counts._replace(broken_by_codes=max(0, more))

    def _count(self, site: Measures) -> RuleCounts:
        low, high = site.numbers[self.low], site.numbers[self.high]
        applies = ~np.isnan(low + high)
        low, high = low[applies], high[applies]
        return RuleCounts(
            rows=len(low),
            broken=int(self.is_broken(low, high).sum()),
            broken_by_chance=int(self.is_broken(np.roll(low, 1), high).sum()),
        )
