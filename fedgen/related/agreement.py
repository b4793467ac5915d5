"""The sites agree on how their tables hang together, and then on each table as on any other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.related.aggregates import usual_aggregates
from fedgen.related.declared_rules import place_rules
from fedgen.related.layout import ROWS, Layout, before
from fedgen.related.queries.interval_counts import IntervalCounts
from fedgen.related.queries.schedule_counts import ScheduleCounts
from fedgen.related.queries.unequal_dates import UnequalDates
from fedgen.related.recount import with_row_counts
from fedgen.related.schema import RelatedSchema
from fedgen.related.shared_layout import agree_layout, in_words
from fedgen.related.vocabulary import VOCABULARIES, agree_entries
from fedgen.tables.agree.agreement import agree_columns, agree_table
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.read import column_key
from fedgen.tables.read.expressions import quoted
from fedgen.tables.recodings.within import Within
from fedgen.tables.rule_search.evidence import MIN_ROWS
from fedgen.tables.rules.kinds import Dependency
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores.primitives import is_surely_more
from fedgen.text.headers import find_column

# The share of a table's rows from which an interval of their parent is said to hold them.
_MOSTLY = 0.5
# A shorter interval wins if it holds this share of the fullest one's rows. One whose ends are
# often empty does not.
_NEARLY_AS_MANY = 0.9
# The chance of seeing a schedule where both distances are equally steady. Most are far from that.
_RISK = 0.05


def agree(federation: Federation) -> RelatedSchema:
    layout, agreed = agree_layout(federation), {}
    for name in layout.tree:
        with about_table(federation, layout, name):
            agreed[name] = agree_columns(federation)
    kinds = {
        name: {column: header.kind for column, header in agreed[name].items()} for name in agreed
    }
    layout = with_order(federation, layout.changed(kinds=kinds))
    log.info("%s", " ".join(in_words(layout)))
    layout = _with_schedules(federation, _with_copies(federation, layout))
    usual = {name: tuple(usual_aggregates(layout, name)) for name in layout.tree}
    layout, rules = place_rules(
        layout.changed(aggregates=usual), federation.settings.data.rules or ()
    )
    tables: dict[str, TableSchema] = {}
    intervals = _intervals(federation, layout)
    for name in layout.tree:
        given, within = _given(layout, name, tables), intervals.get(name)
        with about_table(federation, layout, name):
            tables[name] = agree_table(
                federation,
                agreed[name],
                rules[name],
                given=given,
                within=within,
                totals=layout.totals(name),
                copies=layout.copies.get(name, {}),
            )
    _warn_of_loose_lookups(layout, tables)
    draft = RelatedSchema(layout=layout, tables=tables)
    with about_table(federation, layout, VOCABULARIES):
        entries = agree_entries(federation, layout, tables)
    return with_row_counts(federation, draft).model_copy(update={"entries": entries})


def _given(
    layout: Layout, table: str, earlier: Mapping[str, TableSchema]
) -> dict[str, Column | str]:
    """For each given column, an agreed one with its bins, or the name of one of the table's."""
    aggregates, given = layout.aggregates_of(table), dict[str, Column | str]()
    for name, (source, column) in layout.given_columns(table).items():
        if (aggregate := aggregates.get(name)) is None:
            given[name] = column if source == table else earlier[source].by_name[column]
        elif aggregate.keeps_kind and aggregate.table in earlier:
            given[name] = earlier[aggregate.table].by_name[aggregate.column or ""]
        else:  # No model draws it, so it needs a kind and no bins.
            kind = layout.kind_of(aggregate).ordered
            given[name] = NumberColumn(
                name=name, kind=kind, lows=(0,), highs=(0,), step=0, counts=(1, 1)
            )
    return given


@contextmanager
def about_table(federation: Federation, layout: Layout, table: str) -> Iterator[None]:
    """Inside the block, sites answer the queries of `tables` from this table."""
    federation.view = {"layout": layout.model_dump(mode="json"), "table": table}
    try:
        yield
    except FedgenError as error:
        raise error if layout.is_one_table else FedgenError(f"In {table}: {error}") from None
    finally:
        federation.view = None


def with_order(federation: Federation, layout: Layout) -> Layout:
    """Rows follow `data.order`, or else their table's first column of dates."""
    declared = federation.settings.data.order or {}
    if isinstance(declared, str) != layout.is_one_table and declared:
        form = "COLUMN" if layout.is_one_table else "{TABLE: COLUMN}"
        raise FedgenError(f"For these data, write data.order={form}.")
    stated = {ROWS: declared} if isinstance(declared, str) else declared
    if odd := stated.keys() - layout.tree[1:]:
        raise FedgenError(
            f"data.order names {min(odd)}, but the tables that have a parent are: "
            f"{', '.join(layout.tree[1:])}."
        )
    order = {}
    for name in layout.tree[1:]:
        kinds = {column: layout.kinds[name][column] for column in layout.data_columns(name)}
        column = stated.get(name, next((c for c, kind in kinds.items() if kind.is_date), None))
        if column is None:
            continue
        column = find_column(column, kinds, f"data.order: the table {name}")
        if kinds[column].is_ordered:
            order[name] = column
        elif not kinds[column].is_empty:
            raise FedgenError(
                f"data.order: {column!r} holds no numbers or dates. Give it a `kind` in "
                "data.columns, or leave data.order out to keep the order of the file."
            )
    return layout.changed(order=order)


def _with_copies(federation: Federation, layout: Layout) -> Layout:
    """Every table below would be given both columns, so a copy is left out before all else."""
    query, data = UnequalDates(layout=layout), federation.settings.data
    if not query.pairs:
        return layout
    counts = federation.total(query, query.zero(), everyone=True).sum.counts
    declared = column_key(" ".join([*(data.rules or ()), *(data.columns or ())]))
    copies: dict[str, dict[str, str]] = {}
    for table, pairs in query.pairs.items():
        for (original, name), (unequal, equal) in zip(pairs, counts[table].tolist(), strict=True):
            is_needed = name == layout.order.get(table) or column_key(name) in declared
            if not unequal and equal >= MIN_ROWS and not is_needed:
                copies.setdefault(table, {}).setdefault(name, original)
    return layout.changed(copies=copies)


def _with_schedules(federation: Federation, layout: Layout) -> Layout:
    """If planned visits were drawn as gaps, one late visit would delay all that follow."""
    query = ScheduleCounts(layout=layout)
    if not query.tables:
        return layout
    counts = federation.total(query, query.zero(), everyone=True).sum.counts
    planned = (t for t in query.tables if is_surely_more(counts[t][0], counts[t][1], 1, _RISK))
    return layout.changed(schedules=tuple(planned))


def _intervals(federation: Federation, layout: Layout) -> dict[str, Within]:
    """For each table, the shortest interval of its parent in which most of its rows lie."""
    query, found = IntervalCounts(layout=layout), dict[str, Within]()
    if not query.parent_dates:
        return found
    counts = federation.total(query, query.zero(), everyone=True).sum.counts
    for table, names in query.parent_dates.items():
        rows, inside, lengths = counts[table].numpy()
        np.fill_diagonal(inside, 0)
        holds = (inside > _MOSTLY * rows) & (inside >= _NEARLY_AS_MANY * inside.max())
        if holds.any():
            best = np.where(holds, lengths / inside.clip(min=1), np.inf).argmin()
            start, end = (names[index] for index in divmod(int(best), len(names)))
            column = layout.order[table]
            found[table] = Within(column=column, start=start, end=end, previous=before(column))
    return found


def _warn_of_loose_lookups(layout: Layout, tables: Mapping[str, TableSchema]) -> None:
    """Only a dependency makes a sample give each code its own label."""
    for link in layout.lookups:
        schema, tied = tables[link.table], {link.column}
        rules = [rule for rule in schema.rules.rules if isinstance(rule, Dependency)]
        joins = [{*rule.columns} for rule in rules if rule.dependent.function != "empty"]
        for _ in joins:
            tied.update(*(names for names in joins if names & tied))
        for name, used in layout.looked_up(link).items():
            column = schema.by_name[used]
            if used not in tied and not column.kind.is_identifier and column.missing > 1:
                log.warning(
                    "No rule ties %s.%s to its code, so a sample may give a code another's value. "
                    "If all sites have the same entries, add %r to data.rules.",
                    *(link.parent, name, f"{quoted(link.column)} -> {quoted(used)}"),
                )
