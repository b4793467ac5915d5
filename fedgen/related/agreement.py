"""The sites agree on how their tables hang together, and then on each table as on any other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.related.layout import ROWS, Layout, before
from fedgen.related.queries.interval_counts import IntervalCounts
from fedgen.related.recount import with_row_counts
from fedgen.related.schema import RelatedSchema
from fedgen.related.shared_layout import agree_layout, in_words
from fedgen.tables.agree.agreement import agree_columns, agree_table
from fedgen.tables.read import column_key
from fedgen.tables.read.expressions import quoted, with_names
from fedgen.tables.recodings.within import Within
from fedgen.tables.rules.kinds import Dependency, Order, Rule
from fedgen.tables.rules.language import parse_rules
from fedgen.tables.schema import TableSchema
from fedgen.tables.text.headers import find_column

# The share of a table's rows from which an interval of their parent is said to hold them.
_MOSTLY = 0.5
# A shorter interval wins if it holds this share of the fullest one's rows. One whose ends are
# often empty does not.
_NEARLY_AS_MANY = 0.9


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
    rules = declared_rules(layout, federation.settings.data.rules or ())
    tables: dict[str, TableSchema] = {}
    intervals = _intervals(federation, layout)
    for name in layout.tree:
        given = {
            new: old if table == name else tables[table].by_name[old]
            for new, (table, old) in layout.given_columns(name).items()
        }
        with about_table(federation, layout, name):
            tables[name] = agree_table(
                federation, agreed[name], rules[name], given=given, within=intervals.get(name)
            )
    _warn_of_loose_lookups(layout, tables)
    return with_row_counts(federation, RelatedSchema(layout=layout, tables=tables))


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


def declared_rules(layout: Layout, declared: tuple[str, ...]) -> dict[str, list[Rule]]:
    """A declared rule holds in each table that has all its columns, itself or in its ancestors."""
    rules = {
        name: [rule for text in declared for rule in _applying(layout, name, text)]
        for name in layout.tree
    }
    for text in declared:
        if not any(_applying(layout, name, text) for name in layout.tree):
            raise FedgenError(
                f"No table has all the columns of the rule {text!r}. A rule takes one table's "
                "columns, and its ancestors' numbers and dates as TABLE.COLUMN."
            )
    for name, column in layout.order.items():
        rules[name].append(Order(before(column), column, False))
    return rules


def _applying(layout: Layout, table: str, text: str) -> list[Rule]:
    table_keys = set(map(column_key, layout.kinds[table]))
    known = table_keys | set(map(column_key, layout.given_columns(table)))
    prefix = "" if layout.is_one_table else f"{table}."
    rules = parse_rules(with_names(text, lambda name: quoted(name.removeprefix(prefix))))
    used = [set(map(column_key, rule.columns)) for rule in rules]
    return [
        rule
        for rule, names in zip(rules, used, strict=True)
        if names & table_keys and names <= known
    ]
