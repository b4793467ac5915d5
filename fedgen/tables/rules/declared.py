"""The rules in `data.rules`, and the errors for those that cannot hold."""

from collections.abc import Iterable, Mapping, Sequence

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.tables.kinds import Kind
from fedgen.tables.rules.kinds import Dependency, Formula, Rule
from fedgen.tables.rules.language import parse_rules
from fedgen.tables.rules.plan import RulePlan
from fedgen.text.headers import find_column


def rule_error(rule: Rule, problem: str) -> FedgenError:
    return FedgenError(f"data.rules: {str(rule)!r} {problem}")


def read_declared(settings: Settings) -> list[Rule]:
    return [rule for text in settings.data.rules or () for rule in parse_rules(text)]


def with_headers(rules: Iterable[Rule], names: Sequence[str]) -> list[Rule]:
    """The rules with each column spelled as in the table. They must not form a circle."""
    renamed, plan = list(dict.fromkeys(_renamed(rule, names) for rule in rules)), RulePlan()
    # A formula is the only way to make its column, so the formulas choose first.
    for rule in sorted(renamed, key=lambda rule: not isinstance(rule, Formula)):
        # A code and its label may each fix the other.
        is_lookup = isinstance(rule, Dependency) and rule.columns[-1] not in rule.columns[:-1]
        if plan.add(rule) or is_lookup:
            continue
        if rival := plan.rival_of(rule):
            raise rule_error(
                rule, f"sets the same column as {str(rival)!r}. Write it for another column."
            )
        raise rule_error(rule, "closes a circle: a column would depend on itself.")
    return renamed


def _renamed(rule: Rule, names: Sequence[str]) -> Rule:
    def header(name: str) -> str:
        return find_column(name, names, f"data.rules: in {str(rule)!r}, the table")

    return rule.renamed(header)


def misfit(rule: Rule, kinds: Mapping[str, Kind]) -> str | None:
    """Why the rule cannot be about columns of these kinds."""
    if unknown := [name for name in rule.columns if name not in kinds]:
        return f"names {unknown[0]!r}, which holds sets or very long integers."
    return rule.misfit(kinds)


def check_kinds(rules: Iterable[Rule], kinds: Mapping[str, Kind]) -> None:
    for rule in rules:
        if problem := misfit(rule, kinds):
            raise rule_error(rule, problem)
