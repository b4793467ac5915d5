"""Which rule makes which column, and in what sequence, so that no rule undoes another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

from fedgen.tables.rules.language import Dependency, Formula, Order, Rule, Term, Tie

Node = TypeVar("Node")


def output_of(rule: Tie | Formula | Dependency) -> Term:
    return rule.dependent if isinstance(rule, Dependency) else Term(rule.column)


def inputs_of(rule: Tie | Formula | Dependency) -> list[Term]:
    """A column's value and whether it is empty are settled apart, so each is a node of its own."""
    if isinstance(rule, Dependency):
        return [key if key.function == "empty" else Term(key.column) for key in rule.keys]
    names = [rule.anchor] if isinstance(rule, Tie) else rule.columns[1:]
    return [Term(name) for name in names]


class Plan:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.makers: dict[Term, Tie | Formula | Dependency] = {}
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
        else:
            self.makers.setdefault(output_of(rule), rule)
            self._needs[output_of(rule)] += inputs_of(rule)
        return True

    def admits(self, rule: Rule) -> bool:
        if isinstance(rule, Order):
            return not _reaches([rule.high], {rule.low}, self._above)
        return self.rival_of(rule) is None and not self._is_needed(output_of(rule), inputs_of(rule))

    def rival_of(self, rule: Tie | Formula | Dependency) -> Rule | None:
        """A column may have several anchors, but only one formula or key."""
        maker = self.makers.get(output_of(rule))
        return None if isinstance(maker, Tie) and isinstance(rule, Tie) else maker

    def is_computed(self, name: str) -> bool:
        """Such a column cannot give way to an order."""
        return isinstance(self.makers.get(Term(name)), Formula | Dependency)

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


def _reaches(starts: list[Node], goals: Collection[Node], edges: Mapping[Node, list[Node]]) -> bool:
    seen, waiting = set(starts), list(starts)
    while waiting:
        if (node := waiting.pop()) in goals:
            return True
        new = [other for other in edges.get(node, ()) if other not in seen]
        seen.update(new)
        waiting += new
    return False
