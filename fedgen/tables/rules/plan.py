"""Which rule makes which column, and in what sequence, so that no rule undoes another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

from fedgen.tables.rules.kinds import Formula, Order, Rule
from fedgen.tables.rules.terms import Term

AnyNode = TypeVar("AnyNode")


class RulePlan:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.makers: dict[Term, Rule] = {}
        self.orders: list[Order] = []
        self._needs: dict[Term, list[Term]] = {}
        self._above: dict[str, list[str]] = defaultdict(list)
        for rule in rules:
            self.add(rule)

    def add(self, rule: Rule) -> bool:
        """False if the rule's column is made by another already, or if it would close a circle."""
        if not self.admits(rule):
            return False
        for name in rule.columns:
            self._needs.setdefault(Term(name, "empty"), [])
            self._needs.setdefault(Term(name), [Term(name, "empty")])
        if isinstance(rule, Order):
            self.orders.append(rule)
            self._above[rule.low].append(rule.high)
        if rule.output is not None:
            self.makers.setdefault(rule.output, rule)
            self._needs[rule.output] += rule.inputs
        return True

    def admits(self, rule: Rule) -> bool:
        if rule.output is None:
            low, high = rule.columns
            return not _reaches([high], {low}, self._above)
        return self.rival_of(rule) is None and not self._is_needed(rule.output, rule.inputs)

    def rival_of(self, rule: Rule) -> Rule | None:
        """A column may have several anchors, but only one formula or key."""
        maker = None if rule.output is None else self.makers.get(rule.output)
        return maker if maker and (maker.computes or rule.computes) else None

    def is_computed(self, name: str) -> bool:
        """Such a column cannot give way to an order."""
        return Term(name) in self.makers and self.makers[Term(name)].computes

    def original(self, name: str) -> str:
        """The column of which this one is a plain copy, or else itself."""
        maker = self.makers.get(Term(name))
        is_copy = isinstance(maker, Formula) and maker.is_copy
        return self.original(maker.columns[1]) if maker and is_copy else name

    def sequence(self) -> list[Term]:
        """Of two columns in an order, the one that can give way comes later if it may."""
        for order in self.orders:
            first, second = Term(order.low), Term(order.high)
            if self.is_computed(order.high):
                first, second = second, first
            if not self._is_needed(second, [first]):
                self._needs[second].append(first)
        return list(TopologicalSorter(self._needs).static_order())

    def _is_needed(self, node: Term, by: list[Term]) -> bool:
        return _reaches(by, {node, Term(node.column)}, self._needs)


def _reaches(
    starts: list[AnyNode], goals: Collection[AnyNode], edges: Mapping[AnyNode, list[AnyNode]]
) -> bool:
    seen, waiting = set(starts), list(starts)
    while waiting:
        if (node := waiting.pop()) in goals:
            return True
        new = [other for other in edges.get(node, ()) if other not in seen]
        seen.update(new)
        waiting += new
    return False
