"""From the foreign keys to one tree of tables, with lookups and side links beside it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from fedgen.errors import FedgenError
from fedgen.related.keys import is_filled, key_cells, parent_rows, repeats_in
from fedgen.related.layout import Layout, Link, Lookup
from fedgen.related.lineage import Lineage
from fedgen.related.roles import (
    holds_people,
    is_table_of_people,
    often_named,
)
from fedgen.related.side_links import side_link
from fedgen.tables.read import Table, column_key
from fedgen.text.headers import find_column

MAX_TABLES = 30
# A lookup with fewer rows to an entry holds their own details, such as addresses, and no codes.
_ROWS_OF_A_CODE = 2
_ENOUGH_ENTRIES = 30


def arrange(tables: Mapping[str, Table], links: Sequence[Link], person: str | None) -> Layout:
    """`person` is `data.person`. A table that no key leads to from the tree is left out."""
    named_often = often_named(links)
    links = without_circles(links, named_often)
    between = [link for link in links if link.table != link.parent]
    ancestors = all_ancestors(tables, between)
    top = _top(tables, between, ancestors, person)
    tree = [top, *(name for name, above in ancestors.items() if top in above)]
    outside = [link for link in links if link.parent not in tree]
    # A vocabulary is listed with all that it names in turn, which must not be people.
    to_people = {link.table for link in between if holds_people(link)}
    roots = [n for n in named_often if n not in tree and not {n, *ancestors[n]} & to_people]
    listed = [
        name for name in reversed(ancestors) if any(name in {r, *ancestors[r]} for r in roots)
    ]
    layout = Layout(
        top=top,
        headers={name: header_of(table) for name, table in tables.items()},
        links=(),
        vocabularies={name: tables[name].dtypes for name in listed},
        vocabulary_links=tuple(k for name in listed for k in between if k.table == name),
    )
    lookups = [_lookup(tables, link, listed) for link in outside if link.table in tree]
    for lookup in lookups:  # The list grows by the lookups of each.
        inner = (k for k in between if k.table == lookup.parent and k.table not in listed)
        lookups += [_through(layout, lookup, _lookup(tables, link, listed)) for link in inner]
    used = {*tree, *listed, *(link.parent for link in lookups)}
    headers = {name: header for name, header in layout.headers.items() if name in used}
    layout = layout.changed(headers=headers, lookups=tuple(lookups))
    for name in tree[1:]:
        upward = [link for link in between if link.table == name and link.parent in tree]
        layout = _with_table(tables, layout, upward)
    layout = _in_drawing_order(tables, layout)
    taken = {*layout.links, *layout.repeated, *outside}
    lineage = Lineage.of(tables, layout)
    side = tuple(side_link(tables, lineage, link) for link in links if link not in taken)
    return layout.changed(side=side)


def without_circles(links: Sequence[Link], vocabularies: Collection[str]) -> list[Link]:
    """A vocabulary's own lookups often name its entries in turn. Such a column is only data."""
    reached, dropped = list(vocabularies), set()
    for name in reached:  # The list grows by the lookups of each.
        for link in (link for link in links if link.table == name):
            if name not in vocabularies and link.parent in vocabularies:
                dropped.add(link)
            elif link.parent not in reached:
                reached.append(link.parent)
    return [link for link in links if link not in dropped]


def _in_drawing_order(tables: Mapping[str, Table], layout: Layout) -> Layout:
    """Each table is drawn given those before it.

    A parent's single row of facts comes before its lists. A single row with a date, such as a
    death, comes after them, since it is easier to place one date after many than many before one.
    """
    singles = [
        link.table for link in layout.links if not repeats_in(tables[link.table], link.columns)
    ]

    def rank(link: Link) -> tuple[int, int]:
        table = tables[link.table]
        if link.table not in singles:
            return 1, len(table)
        return 2 if any(kind.is_date for kind in table.kinds.values()) else 0, -len(table)

    def below(parent: str) -> Iterator[Link]:
        for link in sorted((link for link in layout.links if link.parent == parent), key=rank):
            yield link
            yield from below(link.table)

    return layout.changed(links=tuple(below(layout.top)), singles=tuple(singles))


def _with_table(tables: Mapping[str, Table], layout: Layout, links: list[Link]) -> Layout:
    """Its parent is the lowest table that has a place for each of its rows."""

    def rank(link: Link) -> tuple[int, int]:
        return len(layout.ancestors(link.parent)), int(is_filled(tables, link).sum())

    links = sorted(links, key=rank, reverse=True)
    options = []
    for direct in links:
        option = layout.changed(links=(*layout.links, direct))
        lineage = Lineage.of(tables, option)
        higher = [link for link in links if link.parent in layout.ancestors(direct.parent)]
        beside = [link for link in links if link.parent == direct.parent and link != direct]
        repeated = [link for link in (*higher, *beside) if _follows(tables, lineage, link)]
        options.append(option.changed(repeated=(*layout.repeated, *repeated)))
        if (Lineage.of(tables, options[-1]).parents[direct.table] >= 0).all():
            return options[-1]
    return options[0]


def _follows(tables: Mapping[str, Table], lineage: Lineage, link: Link) -> bool:
    """Whether a link names the row that the parent leads to, as a buyer's does not a seller's."""
    named, expected = parent_rows(tables, link), lineage.named(link.table, link.parent)
    is_known = (named >= 0) & (expected >= 0)
    return 2 * np.count_nonzero((named == expected)[is_known]) >= is_known.sum()


def _lookup(tables: Mapping[str, Table], link: Link, vocabularies: Collection[str]) -> Lookup:
    if link.parent in vocabularies:
        return Lookup(**dict(link))
    keys = key_cells(tables[link.table], *link.columns)
    rows = keys.count() / max(1, keys.nunique())
    are_details = rows < _ROWS_OF_A_CODE and keys.nunique() >= _ENOUGH_ENTRIES
    is_withheld = not link.leading and (are_details or holds_people(link))
    return Lookup(**dict(link), rows_an_entry=max(1, round(rows)) if is_withheld else None)


def _through(layout: Layout, outer: Lookup, inner: Lookup) -> Lookup:
    """From a visit to its doctor's clinic, given the links to the doctor and on from there."""
    names = layout.looked_up(outer) | dict(zip(outer.parent_columns, outer.columns, strict=True))
    return Lookup(
        table=outer.table,
        column=names[inner.column],
        parent=inner.parent,
        parent_column=inner.parent_column,
        leading=tuple((names[column], key) for column, key in inner.leading),
        rows_an_entry=inner.rows_an_entry and inner.rows_an_entry * (outer.rows_an_entry or 1),
        path=(*(outer.path or [outer.plain]), inner.plain),
    )


def header_of(table: Table) -> tuple[str, ...]:
    return tuple(name for name, kind in table.kinds.items() if not kind.is_dropped)


def all_ancestors(tables: Mapping[str, Table], links: Sequence[Link]) -> dict[str, set[str]]:
    """Parents come before their children."""
    parents = {name: sorted({k.parent for k in links if k.table == name}) for name in tables}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise FedgenError(
            f"The keys run in a circle: {' -> '.join(reversed(error.args[1]))}. "
            "Break it with null, as in data.keys={TABLE.COLUMN: null}."
        ) from None
    ancestors: dict[str, set[str]] = {}
    for name in order:
        ancestors[name] = set(parents[name]).union(*(ancestors[p] for p in parents[name]))
    return ancestors


def _top(
    tables: Mapping[str, Table],
    links: Sequence[Link],
    ancestors: Mapping[str, set[str]],
    person: str | None,
) -> str:
    """The highest table whose key names a person, or else the one with the most tables below."""

    def keys_of(name: str) -> list[str]:
        frame, foreign = tables[name].frame, [k.column for k in links if k.table == name]
        return [
            column_key(header)
            for header in frame
            if header not in foreign and frame[header].is_unique
        ]

    below = {name: sum(name in above for above in ancestors.values()) for name in tables}

    def highest(names: Collection[str]) -> str:
        return max(names or tables, key=lambda name: (below[name], len(tables[name])))

    if person is not None and (keyed := [n for n in tables if column_key(person) in keys_of(n)]):
        return highest(keyed)

    top = highest([name for name in tables if is_table_of_people(name, keys_of(name))])
    if person is not None:
        find_column(person, tables[top].kinds, f"The person is {person}, but the top table {top}")
    return top


def person_key(layout: Layout) -> str | None:
    """The key `id` of a table such as `patients` says as much as `patient_id` does."""
    keys = (key for key in layout.keys(layout.top) if column_key(key) == "id")
    return next(keys, None) if is_table_of_people(layout.top, ["id"]) else None
