"""The one schema agreement: match the sites' headers, then estimate each column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fedgen.errors import FedgenError
from fedgen.protocol.federation import Federation
from fedgen.protocol.messages import Query
from fedgen.tables.agree.blur import blurred
from fedgen.tables.agree.found_rules import FoundRules
from fedgen.tables.agree.headers import Agreed, agree_kinds
from fedgen.tables.agree.mismatches import check_sites_match
from fedgen.tables.agree.rule_search import search_rules
from fedgen.tables.agree.styles import with_input_style
from fedgen.tables.agree.surveys.exact import estimate_columns
from fedgen.tables.agree.values import with_value_recodings
from fedgen.tables.columns import Column
from fedgen.tables.kinds import DATE, Kind
from fedgen.tables.queries.column_headers import ColumnHeaders, Headers
from fedgen.tables.read.mismatches import listed
from fedgen.tables.recodings.base import all_kinds, computed_from
from fedgen.tables.recodings.copy import Copy
from fedgen.tables.recodings.stored import AnyRecoding
from fedgen.tables.recodings.tag_set import TagSet
from fedgen.tables.recodings.within import Within
from fedgen.tables.rules.declared import read_declared, with_headers
from fedgen.tables.rules.kinds import Formula, Rule
from fedgen.tables.schema import TableSchema
from fedgen.tables.site_table import ColumnSelection
from fedgen.text.headers import column_key, find_column

_PROBLEMS_SHOWN = 10


def agree(federation: Federation) -> TableSchema:
    declared = read_declared(federation.settings)
    headers, names = shared_headers(federation, ColumnHeaders())
    target = shared_target(federation, names)
    schema = agree_table(federation, agree_kinds(headers, names), declared, target)
    return blurred(schema, federation.min_count)


def shared_target(federation: Federation, names: Sequence[str]) -> str | None:
    target = federation.settings.data.target
    return target and find_column(target, names, "data.target: the shared table")


def agree_columns(federation: Federation) -> dict[str, Agreed]:
    return agree_kinds(*shared_headers(federation, ColumnHeaders()))


def agree_table(
    federation: Federation,
    agreed: Mapping[str, Agreed],
    declared: Sequence[Rule],
    target: str | None = None,
    given: Mapping[str, Column | str] = {},
    within: Within | None = None,
    totals: Collection[str] = (),
    copies: Mapping[str, str] = {},
) -> TableSchema:
    """Rules may use the `given` columns too, which the model never draws.

    Each comes with a column that has the same bins, or with the name of one of `agreed`.
    `within` places one column before the rules, which then take that one as given too.
    The `totals` among the given columns are known only after the row is drawn.
    `copies` has the columns that only repeat another, each with that one.
    """
    given_kinds = {
        name: (agreed[like] if isinstance(like, str) else like).kind for name, like in given.items()
    }
    declared = with_headers(declared, [*agreed, *given])
    placed: dict[str, Kind] = {within.column: DATE} if within else {}
    searched = {name: header for name, header in agreed.items() if name not in copies}
    rules = search_rules(federation, searched, declared, target, given_kinds | placed)
    rules = _computing_only(rules, totals)
    repeated = [Copy(column=name, original=original) for name, original in copies.items()]
    of_rules = [*repeated, *rules.recodings, *([within] if within else [])]
    recodings = with_value_recodings(federation, agreed, of_rules, target)
    columns = {
        column.name: column
        for column in _estimate(federation, agreed, recodings, target, given_kinds)
    }
    like = {name: columns[to] if isinstance(to, str) else to for name, to in given.items()}
    partial = [name for name, column in agreed.items() if column.is_partial]
    schema = assembled(tuple(agreed), columns, like, recodings).model_copy(
        update={"target": target, "partial": tuple(sorted(computed_from(partial, recodings)))}
    )
    check_sites_match(federation, blurred(schema, federation.min_count))
    return rules.added_to(schema, federation.settings.data)


def _computing_only(rules: FoundRules, totals: Collection[str]) -> FoundRules:
    """A total comes too late to anchor or to bound a cell. It can only compute one."""

    def is_early(rule: Rule) -> bool:
        return not any(name in totals for name in rule.columns)

    found = [rule for rule in rules.found if isinstance(rule, Formula) or is_early(rule)]
    return replace(rules, found=found, ties=list(filter(is_early, rules.ties)))


def assembled(
    header: tuple[str, ...],
    columns: Mapping[str, Column],
    given: Mapping[str, Column],
    recodings: Sequence[AnyRecoding],
) -> TableSchema:
    """`columns` are the user's and the added ones. A `given` column takes another's bins."""
    every = {**columns, **{n: like.model_copy(update={"name": n}) for n, like in given.items()}}
    removed = {*given, *(name for recoding in recodings for name in recoding.removed)}
    return TableSchema(
        columns=tuple(column for name, column in every.items() if name not in removed),
        recodings=tuple(recodings),
        removed=tuple(column for name, column in every.items() if name in removed),
        header=header if recodings else (),
    )


def shared_headers(
    federation: Federation, query: Query[Headers]
) -> tuple[dict[str, Headers], list[str]]:
    """Returns each site's headers by its name, and the names of the columns."""
    replies = federation.each(query, everyone=True)
    headers = {client.name: reply for client, reply in replies.items()}
    return headers, common_names({site: reply.columns for site, reply in headers.items()})


def _estimate(
    federation: Federation,
    agreed: Mapping[str, Agreed],
    recodings: Sequence[AnyRecoding],
    target: str | None,
    given: Mapping[str, Kind],
) -> list[Column]:
    """The user's columns and the added ones, all in the same exchanges."""
    user_kinds = {name: header.kind for name, header in agreed.items()}
    sets = {recoding.column: recoding for recoding in recodings if isinstance(recoding, TagSet)}
    kinds = {n: kind for n, kind in all_kinds(user_kinds, recodings).items() if n not in sets}
    sources = {**given, **user_kinds}
    selection = ColumnSelection(kinds=kinds, recodings=tuple(recodings), source_kinds=sources)
    asked = {name: agreed.get(name) or Agreed(kind, None, False) for name, kind in kinds.items()}
    columns = {
        column.name: column for column in estimate_columns(federation, selection, asked, target)
    }
    of_sets = [tag_set.user_column(columns) for tag_set in sets.values()]
    return with_input_style(federation, [*columns.values(), *of_sets], agreed)


def common_names(headers: Mapping[str, Sequence[str]]) -> list[str]:
    """The columns, spelled and ordered as at the first site. Every site must have them all."""
    names: dict[str, str] = {}
    sites_with: dict[str, list[str]] = {}
    for site, header in headers.items():
        for name in header:
            names.setdefault(column_key(name), name)
            sites_with.setdefault(column_key(name), []).append(site)
    problems = [
        f"The column {names[key]!r} is at {listed(sites)} but not at "
        f"{listed([site for site in headers if site not in sites])}. Rename it, or call it "
        "`absent` in the dictionary there, or leave it out with `kind: drop` in data.columns."
        for key, sites in sites_with.items()
        if len(sites) < len(headers)
    ]
    if problems:
        raise FedgenError("\n".join(problems[:_PROBLEMS_SHOWN]))
    return list(names.values())
