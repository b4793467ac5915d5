"""Places each rule of `data.rules` in the tables whose rows know all of its columns."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from fedgen.errors import FedgenError
from fedgen.related.aggregates import earlier_tables
from fedgen.related.layout import Aggregate, Layout, before, first
from fedgen.tables.read import column_key
from fedgen.tables.read.expressions import quoted, with_names
from fedgen.tables.rules.kinds import Dependency, Formula, Order, Rule, Tie
from fedgen.tables.rules.language import parse_rules
from fedgen.tables.rules.terms import Term

# A name in backticks comes first, so that nothing inside one is taken for a call.
_CALL = re.compile(r"`(?:[^`]|``)+`|\b(sum|count|min|max|all|any)\( *(?:`([^`]+)`|([\w.]+)) *\)")


def place_rules(layout: Layout, declared: Sequence[str]) -> tuple[Layout, dict[str, list[Rule]]]:
    """Returns the layout with the aggregates that the rules use, and each table's rules."""
    rules: dict[str, list[Rule]] = {name: [] for name in layout.tree}
    for text in declared:
        spelled, aggregates = _with_named_aggregates(layout, text)
        is_placed = False
        for name in layout.tree:
            for rule, used in _applying(layout, name, spelled, aggregates):
                given = tuple(dict.fromkeys([*layout.aggregates.get(name, ()), *used]))
                layout = layout.changed(aggregates=layout.aggregates | {name: given})
                rules[name].append(rule)
                is_placed = True
        if not is_placed:
            raise FedgenError(
                f"No table has all the columns of the rule {text!r}. A rule takes one table's "
                "columns, its ancestors' as TABLE.COLUMN, and its children's as in "
                "sum(TABLE.COLUMN). Between two tables of one parent it must be an order."
            )
    for name in filter(layout.has_sequence, layout.tree):
        rules[name].append(Order(before(layout.order[name]), layout.order[name], False))
    for name in layout.schedules:
        rules[name].append(Tie(first(layout.order[name]), layout.order[name]))
    return layout, rules


def _with_named_aggregates(layout: Layout, text: str) -> tuple[str, dict[str, Aggregate]]:
    """Puts a column's name in the place of each call over a table's rows."""
    columns = _child_columns(layout)
    tables = {column_key(name): name for name in layout.tree[1:]}
    found = {}

    def named(call: re.Match[str]) -> str:
        function: Any = call[1]
        if function is None:
            return call[0]
        key = column_key(call[2] or call[3])
        if function == "count" and (key in tables or key in columns):
            aggregate = Aggregate(function="count", table=tables.get(key) or columns[key][0])
        elif key in columns:
            table, column = columns[key]
            aggregate = Aggregate(function=function, table=table, column=column)
            _check_kind(layout, aggregate)
        else:
            raise FedgenError(f"data.rules: in {text!r}, {call[0]} names no column of a child.")
        found[layout.name_of(aggregate)] = aggregate
        return quoted(layout.name_of(aggregate))

    return _CALL.sub(named, text), found


def _child_columns(layout: Layout) -> dict[str, tuple[str, str]]:
    return {
        column_key(layout.qualified(table, column)): (table, column)
        for table in layout.tree[1:]
        for column in layout.data_columns(table)
    }


def _check_kind(layout: Layout, aggregate: Aggregate) -> None:
    kind = layout.kinds[aggregate.table][aggregate.column or ""]
    fits = {"sum": kind.is_numeric, "min": kind.is_ordered, "max": kind.is_ordered}
    if not fits.get(aggregate.function, kind.is_numeric or kind.is_category):
        raise FedgenError(f"data.rules: {layout.name_of(aggregate)} cannot take the kind {kind}.")


def _applying(
    layout: Layout, table: str, text: str, aggregates: dict[str, Aggregate]
) -> Iterator[tuple[Rule, list[Aggregate]]]:
    reachable = {*layout.children(table), *earlier_tables(layout, table)}
    offered = {name: one for name, one in aggregates.items() if one.table in reachable}
    here = {column_key(name): kind for name, kind in layout.kinds[table].items()}
    known = {*here, *map(column_key, layout.given_columns(table))}
    prefix = "" if layout.is_one_table else f"{table}."
    for rule in parse_rules(with_names(text, lambda name: quoted(name.removeprefix(prefix)))):
        if isinstance(rule, Order):
            rule = _against_earlier_table(layout, table, rule, offered)
        keys = set(map(column_key, rule.columns))
        if not keys & here.keys() or not keys <= known | set(map(column_key, offered)):
            continue
        used = [offered[name] for name in rule.columns if name in offered]
        kind = here.get(column_key(rule.columns[0]))
        # A flag such as yes or no is no number, so it is looked up.
        if isinstance(rule, Formula) and used and kind and kind.is_category:
            rule = Dependency(tuple(map(Term, rule.columns[1:])), Term(rule.columns[0]))
        yield rule, used


def _against_earlier_table(
    layout: Layout, table: str, order: Order, offered: dict[str, Aggregate]
) -> Order:
    """A row lies after all of another table's rows if it lies after their last one."""
    ends: dict[Any, str] = {"max": order.low, "min": order.high}
    for function, name in ends.items():
        other, column = _child_columns(layout).get(column_key(name), ("", ""))
        if other in earlier_tables(layout, table) and other not in layout.singles:
            aggregate = Aggregate(function=function, table=other, column=column)
            ends[function] = layout.name_of(aggregate)
            offered[ends[function]] = aggregate
    return Order(ends["max"], ends["min"], order.is_strict)
