"""The coordinator's two exchanges: one to see which rules might hold, and one to check them."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.found_rules import FoundRules
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.surveys.draft import MAX_CATEGORIES
from fedgen.tables.kinds import Kind
from fedgen.tables.queries.rule_candidates import RuleCandidates
from fedgen.tables.queries.rule_checks import RuleChecks
from fedgen.tables.read.expressions import with_names
from fedgen.tables.rule_search.dependencies import MAX_PAIRED, read_dependencies
from fedgen.tables.rule_search.evidence import FAR_MORE, MIN_ROWS, TOLERANCE, beats_chance, holds
from fedgen.tables.rule_search.pairs import PairCounts, Pairs
from fedgen.tables.rules.declared import check_kinds, misfit, rule_error
from fedgen.tables.rules.kinds import Dependency, Formula, Order, Rule, RuleCounts, Tie
from fedgen.tables.rules.kinds.dependency import MAX_KEYS
from fedgen.tables.rules.language import MAX_LENGTH
from fedgen.tables.rules.terms import Term

MAX_COLUMNS = 300
# With more rows than this share alone with their key, a lookup table would miss too many.
_MAX_LONE_ROWS = 0.4
_CHANCE_PER_EXCEPTION = 100


def search_rules(
    federation: Federation,
    agreed: Mapping[str, Agreed],
    declared: Sequence[Rule],
    target: str | None,
    given: Mapping[str, Kind] | None = None,
) -> FoundRules:
    """`given` columns are those that sampling is always given, and never draws."""
    given = given or {}
    agreed = {
        name: header for name, header in agreed.items() if not header.is_set and not header.is_long
    }
    kinds = {**given, **{name: header.kind for name, header in agreed.items()}}
    outside = given.keys() - agreed.keys()
    check_kinds(declared, kinds)
    for rule in declared:
        if _looks_up(rule, outside):
            raise rule_error(rule, "would set a cell of another row. Put that column first.")
    find = federation.settings.data.find_rules
    find &= sum(client.rows for client in federation.clients) >= MIN_ROWS
    paired = [rule for rule in declared if isinstance(rule, Order | Tie)]
    found: list[Rule] = []
    ties, pairs = list[Tie](), None
    if find or paired:
        query = _first_query(kinds, agreed, paired, find)
        total = federation.total(query, query.zero(), everyone=True).sum
        pairs = Pairs(PairCounts(*total.orders[""].numpy()), query.ordered, given)
        # A target's classes and spikes would not survive being computed from another column.
        ties = pairs.ties(paired, find=find, outside=outside)
        ties = [tie for tie in ties if target not in tie.columns or tie in paired]
        if find:
            counts = {name: cells.numpy() for name, cells in total.dependencies.items()}
            proposed = [r for r in query.proposals(total) if not {*r.columns} <= given.keys()]
            formulas = [rule for rule in proposed if isinstance(rule, Formula)]
            bands = [r for r in proposed if isinstance(r, Dependency) and not misfit(r, kinds)]
            lookups = read_dependencies(query.grid, counts, kinds, outside, len(federation.clients))
            dependencies = [*lookups, *sorted(bands, key=lambda rule: len(rule.keys))]
            orders = pairs.orders({formula.column for formula in formulas})
            found = [*formulas, *dependencies, *_gaps_of(formulas, given), *orders]

    found = [rule for rule in dict.fromkeys(found) if rule not in declared]
    found = [r for r in found if len(str(r)) <= MAX_LENGTH and not _looks_up(r, outside)]
    checks = _check(federation, [*declared, *found], kinds)
    for rule in declared:
        _accept_declared(rule, checks[rule])
    found = [rule for rule in found if _is_confirmed(rule, checks[rule], federation, kinds)]
    found = [rule for rule in found if not _erases_changes(rule, checks[rule], outside)]
    found = _with_best_bands(found, checks)
    found.sort(key=lambda rule: _preference(rule, checks[rule], given))
    skip_codes = [rule for rule, counts in checks.items() if counts.broken_by_codes]
    return FoundRules(declared, found, ties, pairs, skip_codes, tuple(given))


def _looks_up(rule: Rule, names: Collection[str]) -> bool:
    return isinstance(rule, Dependency) and rule.dependent.column in names


def _erases_changes(rule: Rule, counts: RuleCounts, outside: Collection[str]) -> bool:
    """Between rows an exception is an event, such as one change of state in a long history."""
    spans_rows = isinstance(rule, Dependency) and any(name in outside for name in rule.columns)
    return spans_rows and counts.broken > 0


def _first_query(
    kinds: dict[str, Kind], agreed: Mapping[str, Agreed], paired: Sequence[Rule], find: bool
) -> RuleCandidates:
    usable = [name for name, kind in kinds.items() if not kind.is_empty] if find else []
    usable.sort(key=lambda name: name not in agreed)
    if len(usable) > MAX_COLUMNS:
        log.warning(
            "Rules are sought only among the first %d columns. Declare others in data.rules.",
            MAX_COLUMNS,
        )
    searched = {name: agreed[name] for name in usable[:MAX_COLUMNS] if name in agreed}
    texts = [name for name in searched if kinds[name].is_category]
    few = [name for name in searched if kinds[name].is_numeric and searched[name].few_values]
    given_keys = [n for n in usable[:MAX_COLUMNS] if n not in agreed and kinds[n].is_category]
    names = {*usable[:MAX_COLUMNS], *(name for rule in paired for name in rule.columns)}
    return RuleCandidates(
        kinds={name: kind for name, kind in kinds.items() if name in names},
        find=find,
        dependents=[*searched, *given_keys],
        paired=[*texts, *few, *given_keys][:MAX_PAIRED],
    )


def _gaps_of(formulas: Sequence[Formula], given: Collection[str]) -> Iterator[Dependency]:
    """A result may be empty whenever one of its terms is."""
    for formula in formulas:
        dependent, *keys = (Term(name, "empty") for name in formula.columns)
        if 1 < len(keys) <= MAX_KEYS and not any(name in given for name in formula.columns):
            yield Dependency(tuple(keys), dependent)


def _check(
    federation: Federation, rules: list[Rule], kinds: Mapping[str, Kind]
) -> dict[Rule, RuleCounts]:
    if not rules:
        return {}
    names = {name for rule in rules for name in rule.columns}
    asked = {name: kind for name, kind in kinds.items() if name in names}
    query = RuleChecks(kinds=asked, rules=list(map(str, rules)))
    total = federation.total(query, query.zero(), everyone=True).sum
    return dict(zip(rules, map(RuleCounts._make, total.rules[""].tolist()), strict=True))


def _accept_declared(rule: Rule, counts: RuleCounts) -> None:
    if not counts.broken:
        return
    told = f"is broken in {counts.broken / counts.rows:.1%} of the rows ({counts.broken:,})"
    if not holds(counts.broken, counts.rows):
        hint = " Without it, samples break it about as often." if isinstance(rule, Order) else ""
        raise rule_error(rule, f"{told}, and at most {TOLERANCE:.1%} may. Remove it.{hint}")
    log.warning("data.rules: %r %s. All samples keep it.", str(rule), told)


def _is_confirmed(
    rule: Rule, counts: RuleCounts, federation: Federation, kinds: Mapping[str, Kind]
) -> bool:
    # A division by zero would otherwise excuse a formula from the rows that it does not fit.
    if not counts.rows or not holds(counts.broken + counts.undefined, counts.rows):
        return False
    if isinstance(rule, Dependency):
        # A column of categories is within the limit, or the run stops anyway.
        is_small = len(rule.keys) == 1 and kinds[rule.columns[0]].is_category
        is_small |= min(counts.keys, counts.rows / federation.min_count) <= MAX_CATEGORIES
        is_telling = counts.broken_by_chance > FAR_MORE * counts.broken
        return is_small and is_telling and counts.lone_rows <= _MAX_LONE_ROWS * counts.rows
    if isinstance(rule, Order):
        # Between dates, exceptions are typing errors. Between numbers they may be a thin tail.
        is_clear = counts.broken_by_chance >= _CHANCE_PER_EXCEPTION * counts.broken
        return is_clear or not kinds[rule.low].is_numeric
    return beats_chance(counts.broken, counts.broken_by_chance)


def _with_best_bands(rules: list[Rule], checks: Mapping[Rule, RuleCounts]) -> list[Rule]:
    """Sites may differ in their cuts. Bands replace a lookup, which would lose rare numbers."""
    lookups: dict[Rule, Rule] = {
        rule: Dependency((Term(rule.columns[0]), *rule.keys[1:]), rule.dependent)
        for rule in rules
        if isinstance(rule, Dependency) and rule.keys[0].cuts
    }
    best: dict[Rule, Rule] = {}
    for rule in sorted(lookups, key=lambda rule: (checks[rule].broken, len(str(rule)))):
        best.setdefault(lookups[rule], rule)
    plain = (lookups.get(rule, rule) for rule in rules)
    return [best.get(rule, rule) for rule in dict.fromkeys(plain)]


def _preference(rule: Rule, counts: RuleCounts, given: Collection[str]) -> tuple:
    """Formulas choose their columns first, and of those the exact ones.

    A plain copy is the simplest, and comes first.
    A product has one good way round, and so goes before a sum, which can be solved for any term.
    A mere multiple comes last: a gross amount is net plus tax, although also 1.21 times net.
    """
    if not isinstance(rule, Formula):
        return (1,)
    signs = set(with_names(rule.expression, lambda name: ""))
    shape = 2 if len(rule.columns) == 2 and "(" not in signs else int(not signs & set("*/("))
    if rule.is_copy:
        shape = -1
    inexact, blunt, stray = (n / counts.rows for n in (counts.inexact, counts.blunt, counts.stray))
    fitness = round(inexact, 2), shape, round(blunt, 1), round(stray, 1)
    plainness = len(rule.columns), rule.expression.count(" - "), len(rule.expression)
    return 0, rule.column in given, fitness, plainness
