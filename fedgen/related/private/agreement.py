"""The tables' columns from noisy counts. One survey covers all, with one row for each person."""

from collections.abc import Mapping

from fedgen.errors import FedgenError
from fedgen.privacy.budget import CHANGES_SHARE, noise_in_total
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.related.agreement import with_order
from fedgen.related.declared_rules import place_rules
from fedgen.related.keys import is_key_header
from fedgen.related.layout import ROWS, Layout, Unique, before, count_of, one_table_layout
from fedgen.related.queries.noisy_changes import NoisyChanges
from fedgen.related.schema import RelatedSchema
from fedgen.related.shared_layout import (
    TYPING_ERRORS,
    in_words,
    largest_sites_layout,
    with_fixed_columns,
)
from fedgen.tables.agree.agreement import assembled, shared_headers
from fedgen.tables.agree.declared import declared_specs
from fedgen.tables.agree.found_rules import FoundRules
from fedgen.tables.agree.private import read_private_rules
from fedgen.tables.agree.surveys.private import even_column, noise_in_a_bin, private_columns
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import CATEGORY, DURATION, INTEGER, NUMBER
from fedgen.tables.queries.column_names import ColumnNames
from fedgen.tables.read import ColumnSpec, column_key
from fedgen.tables.recodings.base import all_kinds
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.rules.declared import with_headers
from fedgen.tables.rules.kinds import Rule
from fedgen.tables.schema import TableSchema
from fedgen.tables.survey.noisy_bins import declared_bins
from fedgen.text.headers import find_column
from fedgen.text.identifiers import header_marks_identifier

# In deviations of the noise, a count that is taken to be real.
_SURE = 3

# By table, and then by name.
TableColumns = Mapping[str, Mapping[str, Column]]


def agree(federation: Federation) -> RelatedSchema:
    settings = federation.settings
    read_private_rules(settings)
    headers, names = shared_headers(federation, ColumnNames())
    if settings.data.name == "tables":
        layout = largest_sites_layout(federation)
    else:
        key = find_column(settings.data.person or "", names, "data.person: the shared table")
        layout = one_table_layout(key, tuple(name for name in names if name != count_of(ROWS)))
    counts = {
        layout.qualified(link.parent, count_of(link.table)): ColumnSpec(
            kind=INTEGER,
            min=int(layout.is_one_table),
            max=1 if link.table in layout.singles else settings.privacy.max_rows,
        )
        for link in layout.links
    }
    known = {} if layout.is_one_table else _specs(federation, layout)
    surveyed = private_columns(federation, headers, names, None, known, counts)
    if layout.is_one_table:
        layout = with_fixed_columns(federation, layout, _fixed(federation, layout))
    columns = _by_table(layout, surveyed)
    kinds = {table: {n: c.kind for n, c in named.items()} for table, named in columns.items()}
    layout = with_order(federation, layout.changed(kinds=kinds))
    log.info("%s", " ".join(in_words(layout)))
    layout, rules = place_rules(layout, settings.data.rules or ())
    if any(layout.aggregates.values()):
        raise FedgenError("Under privacy=dp, data.rules takes no column of a child or a sibling.")
    tables = {name: _table(federation, layout, columns, name, rules[name]) for name in layout.tree}
    return RelatedSchema(layout=layout, tables=tables)


def _specs(federation: Federation, layout: Layout) -> dict[str, ColumnSpec]:
    """`data.columns` holds for the column of that name in every table. A lookup's key is a code."""
    declared, specs = declared_specs(federation), {}
    for table in layout.tree:
        codes = {name for key in layout.definition(table).foreign_keys for name in key.columns}
        for name in (n for n in layout.data_columns(table) if n not in layout.withheld(table)):
            if (spec := declared.get(column_key(name))) is not None:
                specs[layout.qualified(table, name)] = spec
            elif (name in codes or is_key_header(name)) and not header_marks_identifier(name, 0, 0):
                specs[layout.qualified(table, name)] = ColumnSpec(kind=CATEGORY)
    return specs


def _by_table(layout: Layout, surveyed: list[Column]) -> TableColumns:
    by_name, columns = {column_key(column.name): column for column in surveyed}, {}
    for table in layout.tree:
        columns[table] = dict[str, Column]()
        for name in (*layout.data_columns(table), *map(count_of, layout.children(table))):
            column = by_name[column_key(layout.qualified(table, name))]
            update: dict[str, object] = {"name": name}
            if (form := layout.forms.get(table, {}).get(name)) is not None:
                update["form"] = form.text
            if form is not None and Unique(table=table, columns=(name,)) in layout.unique:
                update["counts"] = sum(column.counts), 0  # A key has no gaps.
            columns[table][name] = column.model_copy(update=update)
    return columns


def _table(
    federation: Federation, layout: Layout, every: TableColumns, name: str, declared: list[Rule]
) -> TableSchema:
    columns, recodings = dict(every[name]), []
    given = {n: every[table][old] for n, (table, old) in layout.given_columns(name).items()}
    order = columns.get(layout.order.get(name, ""))
    if layout.has_sequence(name) and isinstance(order, NumberColumn):
        noise = noise_in_a_bin(federation, sum(map(len, every.values())))
        difference, distance = _distance(order, federation, noise)
        recodings.append(difference)
        columns[distance.name] = distance
        columns = {header: columns[header] for header in all_kinds(layout.kinds[name], recodings)}
    rules = FoundRules(with_headers(declared, [*every[name], *given]), given=tuple(given))
    schema = assembled(tuple(every[name]), columns, given, recodings)
    return rules.added_to(schema, federation.settings.data)


def _distance(
    order: NumberColumn, federation: Federation, noise: float
) -> tuple[Difference, Column]:
    """How far a row lies past the one before. Its bins follow from those of the order alone."""
    difference = Difference(
        column=order.name,
        anchors=(before(order.name),),
        side=1,
        is_duration=not order.kind.is_numeric,
        codes=((), ()),
    )
    rows = sum(client.rows for client in federation.clients)
    bins = declared_bins(0, round((order.highs[-1] - order.lows[0]) / order.step) + 1, rows / noise)
    kind = DURATION if difference.is_duration else NUMBER
    return difference, even_column(difference.distance_name, kind, order.step, bins, rows)


def _fixed(federation: Federation, layout: Layout) -> list[str]:
    """Returns the columns of one table that seem never to change within a person."""
    order, names = federation.settings.data.order, layout.data_columns(ROWS)
    if order and not isinstance(order, str):
        raise FedgenError("For these data, write data.order=COLUMN.")
    if order:
        names.remove(find_column(str(order), names, "data.order: the table"))
    query = NoisyChanges(columns=[count_of(ROWS), *names])
    total = federation.total(query, query.zero(), everyone=True).sum
    scale = len(query.columns) ** 0.5
    noise = scale * noise_in_total(CHANGES_SHARE, federation.settings, len(federation.clients))
    with_several, *changed = (scale * total.counts["people"]).tolist()
    if with_several < _SURE * noise:
        log.warning(
            "Too few people with several rows stand out from the noise to show which columns are "
            "fixed within a person, so in samples all of them change."
        )
        return []
    most = min(with_several / 2, _SURE * noise + TYPING_ERRORS * with_several)
    return [name for name, people in zip(names, changed, strict=True) if people <= most]
