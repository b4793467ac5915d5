"""Rules that the sites' counts support, on their way into the schema."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedgen.config.settings import DataSettings
from fedgen.progress import log
from fedgen.tables.agree.declared import Declared
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.read import column_key, column_specs
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.rule_search.evidence import holds
from fedgen.tables.rule_search.pairs import Pairs
from fedgen.tables.rules.declared import check_kinds, misfit, rule_error
from fedgen.tables.rules.kinds import Dependency, Formula, Order, Rule, Tie
from fedgen.tables.rules.plan import RulePlan
from fedgen.tables.rules.rulebook import Limits, RuleBook
from fedgen.tables.rules.special import agreed_codes
from fedgen.tables.rules.terms import Term
from fedgen.tables.schema import TableSchema
from fedgen.tables.solving.steps.lookup import Entries

# The share of the rows that a lookup's entries must cover, since samples have no other keys.
# A column of categories loses its rare values in any case, so there it may be lower.
_MIN_COVERAGE, _MIN_COVERAGE_OF_CATEGORIES = 0.9, 0.5
_SMALL_INTEGER = re.compile(r"u?int(8|16|32)", re.IGNORECASE)


@dataclass
class FoundRules:
    """`recodings` are to be agreed along with the user's columns. `added_to` then chooses."""

    declared: Sequence[Rule]
    # The best first, since two may compete for a column.
    found: Sequence[Rule] = ()
    ties: Sequence[Tie] = ()
    pairs: Pairs | None = None
    skip_codes: Sequence[Rule] = ()
    given: tuple[str, ...] = ()

    @cached_property
    def recodings(self) -> list[Combination | Difference]:
        rules = [*self.declared, *self.found]
        plan = RulePlan(rule for rule in rules if isinstance(rule, Formula))
        lookups = [
            Combination(rule=str(rule))
            for rule in rules
            if isinstance(rule, Dependency) and (rule in self.declared or plan.admits(rule))
        ]
        anchors = defaultdict(list)
        for tie in filter(plan.add, sorted(self.ties, key=lambda tie: tie not in self.declared)):
            anchors[tie.column].append(tie.anchor)
        differences = [
            self.pairs.difference(*column_anchors)
            for column_anchors in anchors.items()
            if self.pairs
        ]
        return [*lookups, *differences]

    def added_to(self, schema: TableSchema, data: DataSettings) -> TableSchema:
        """The schema with the rules that its columns can carry, and only their recodings."""
        columns = schema.by_name
        kinds = {name: column.kind for name, column in columns.items()}
        check_kinds(self.declared, kinds)
        lookups = {
            recoding.dependency: recoding
            for recoding in self.recodings
            if isinstance(recoding, Combination)
        }
        # A formula is the only way to make its column, so the formulas choose first.
        declared = sorted(self.declared, key=lambda rule: not isinstance(rule, Formula))
        plan, rules = RulePlan(r for r in declared if not isinstance(r, Tie)), list[Rule]()
        for rule in declared:
            if isinstance(rule, Dependency):
                _check_declared(lookups[rule], columns, data.min_count)
        for rule in self.found:
            if misfit(rule, kinds) or not plan.admits(rule) or _is_implied(rule, plan, self.found):
                continue
            if not isinstance(rule, Dependency) or _is_sound(lookups.get(rule), columns):
                rules += [rule] if plan.add(rule) else []

        kept: dict[Any, Any] = {
            lookup: lookup.model_copy(update={"is_synonym": _is_synonym(lookup, plan, schema)})
            for rule, lookup in lookups.items()
            if rule in declared or rule in rules
        }
        ordered = {frozenset(order.columns) for order in plan.orders}
        for recoding in self.recodings:
            if isinstance(recoding, Difference) and (agreed := _agreed(recoding, plan, columns)):
                kept[recoding], tie = agreed, Tie(recoding.anchors[0], recoding.column)
                rules += [] if frozenset(tie.columns) in ordered or tie in declared else [tie]
        if lost := [
            r for r in declared if isinstance(r, Tie) and Term(r.column) not in plan.makers
        ]:
            raise rule_error(
                lost[0], "applies to too few rows for their distances to leave a site."
            )
        book = RuleBook(
            texts=tuple(map(str, [*declared, *rules])),
            declared=len(declared),
            skip_codes=tuple(str(r) for r in (*declared, *rules) if r in self.skip_codes),
            given=self.given,
            limits=tuple(_limits([*declared, *rules], columns, data)),
        )
        return _with_recodings(
            schema, {recoding: kept.get(recoding) for recoding in self.recodings}, book
        )


def _with_recodings(schema: TableSchema, changes: Mapping[Any, Any], book: RuleBook) -> TableSchema:
    """`changes` gives some recodings another in their place, or None."""
    recodings = tuple(
        filter(None, (changes.get(recoding, recoding) for recoding in schema.recodings))
    )
    dropped = {name for recoding, new in changes.items() if new is None for name in recoding.added}
    removed = {name for recoding in recodings for name in recoding.removed}
    hidden = [*schema.removed, *(column for column in schema.columns if column.name in removed)]
    update = {
        "columns": tuple(c for c in schema.columns if c.name not in dropped | removed),
        "removed": tuple(column for column in hidden if column.name not in dropped),
        "recodings": recodings,
        "header": schema.header if recodings else (),
        "rules": book,
    }
    return schema.model_copy(update=update)


def _is_implied(rule: Rule, plan: RulePlan, found: Sequence[Rule]) -> bool:
    """An order between a column and what it is made from holds anyway, as for a total.

    So does one of a copy, if its original has the same order.
    """
    if not isinstance(rule, Order):
        return False
    if (of_originals := rule.renamed(plan.original)) != rule and of_originals in found:
        return True
    makers = (plan.makers[Term(name)] for name in rule.columns if plan.is_computed(name))
    return any({*rule.columns} <= {*maker.columns} for maker in makers)


def _is_sound(lookup: Combination | None, columns: Mapping[str, Column]) -> bool:
    """Each site may keep a rule by itself and yet differ from the others in its entries."""
    if lookup is None:
        return False
    entries, (key, *others) = Entries.of(lookup, columns), lookup.dependency.keys
    is_category = not others and not key.function and columns[key.column].kind.is_category
    least = _MIN_COVERAGE_OF_CATEGORIES if is_category else _MIN_COVERAGE
    return (
        len(np.unique(entries.cells[:, -1])) > 1
        and holds(entries.exceptions, entries.rows.sum())
        and _coverage(lookup, entries, columns) >= least
    )


def _coverage(lookup: Combination, entries: Entries, columns: Mapping[str, Column]) -> float:
    """Apart from the commonest key, which may be a spike at zero. Rare rows count as uncovered."""
    covered = entries.rows.sum() - entries.rows.max()
    return float(covered / max(1, covered + columns[lookup.name].counts[-1]))


def _check_declared(lookup: Combination, columns: Mapping[str, Column], min_count: int) -> None:
    rule, entries = lookup.dependency, Entries.of(lookup, columns)
    if not len(entries.rows):
        raise rule_error(rule, f"has no entry that data.min_count={min_count} rows share.")
    if not holds(entries.exceptions, entries.rows.sum()):
        share = entries.exceptions / entries.rows.sum()
        raise rule_error(rule, f"is broken in {share:.1%} of the rows: the sites differ in it.")
    rare = columns[lookup.name].counts[-1] / sum(columns[lookup.name].counts)
    if rare > 1 - _MIN_COVERAGE:
        log.warning(
            "data.rules: in %.0f%% of the rows, the entry of %r is too rare to leave a site "
            "(data.min_count=%d). Samples have other entries in its place.",
            *(100 * rare, str(rule), min_count),
        )


def _is_synonym(lookup: Combination, plan: RulePlan, schema: TableSchema) -> bool:
    """Whether the dependent and its one key are two names for the same categories."""
    rule, columns = lookup.dependency, schema.by_name
    key, dependent = (columns[name] for name in rule.columns[-2:])
    is_plain = rule == Dependency((Term(key.name),), Term(dependent.name))
    if not is_plain or plan.makers.get(rule.dependent) != rule or Term(key.name) in plan.makers:
        return False
    if not isinstance(key, CategoryColumn) or not isinstance(dependent, CategoryColumn):
        return False
    table, _ = lookup.entries(columns)
    return (
        dependent.name != schema.target
        and key in schema.columns
        and not any(table.duplicated(place).any() for place in (0, 1))
        and table[0].isna().equals(table[1].isna())
        and all({*table[p].dropna()} == {*term.values} for p, term in enumerate((key, dependent)))
    )


def _agreed(
    difference: Difference, plan: RulePlan, columns: Mapping[str, Column]
) -> Difference | None:
    """With its special codes. None if too few rows have it, or if another rule took its column."""
    sources = [
        column for name in difference.sources if isinstance(column := columns[name], NumberColumn)
    ]
    ties = [Tie(anchor, difference.column) for anchor in difference.anchors]
    is_known = len(sources) == len(difference.sources)
    is_known &= all(columns[name].kind.is_modelled for name in difference.added)
    if not is_known or not all(map(plan.admits, ties)):
        return None
    for tie in ties:
        plan.add(tie)
    return difference.model_copy(update={"codes": tuple(map(agreed_codes, sources))})


def _limits(
    rules: Iterable[Rule], columns: Mapping[str, Column], data: DataSettings
) -> Iterator[Limits]:
    specs = column_specs(data.columns)
    for name in dict.fromkeys(name for rule in rules for name in rule.columns):
        if not isinstance(column := columns[name], NumberColumn):
            continue
        declared = Declared.of(specs.get(column_key(name)))
        lows, highs = [declared.low], [declared.high]
        if not column.kind.is_date and column.lows[0] >= 0:
            lows.append(0)
        highs.append(column.kind.highest(column.step or 1e-3))
        if column.kind.is_whole and (found := _SMALL_INTEGER.search(column.dtype or "")):
            ends = np.iinfo(found[0].lower())
            lows.append(min(ends.min, column.lows[0]))
            highs.append(max(ends.max, column.highs[-1]))
        low = max((end for end in lows if end is not None), default=None)
        high = min((end for end in highs if end is not None), default=None)
        yield Limits(column=name, low=low, high=high)
