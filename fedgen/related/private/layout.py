"""How a private site's tables hang together, by `data.keys`, a database's constraints and headers.

No row has a say, so the layout can leave the site without noise.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from fedgen.databases.definition import Definition
from fedgen.errors import FedgenError, Refusal
from fedgen.progress import log
from fedgen.related.keys import is_key_header, is_named_after, kept_columns, stated_links
from fedgen.related.layout import Layout, Link, SideLink, Unique
from fedgen.related.roles import holds_people, is_table_of_people, often_named
from fedgen.related.tree import (
    all_ancestors,
    header_of,
    without_circles,
)
from fedgen.tables.keys.forms import Form
from fedgen.tables.read import Table, column_key, column_specs
from fedgen.text.headers import find_column


def layout_by_headers(
    tables: Mapping[str, Table],
    declared: Mapping[str, str | None],
    definitions: Mapping[str, Definition],
    person: str | None,
) -> Layout:
    stated, links = stated_links(tables, declared, definitions)
    settled = {(table, columns[-1]) for table, columns in stated}
    settled |= {(link.table, link.column) for link in links}
    settled |= {(link.parent, link.parent_column) for link in links if not link.leading}
    for link in _guessed({name: header_of(table) for name, table in tables.items()}):
        is_declared = bool(definitions.get(link.table, Definition()).foreign_keys)
        if (link.table, link.column) not in settled and not is_declared:
            links.append(link)
    links = without_circles(links, often_named(links))
    ancestors = all_ancestors(tables, [link for link in links if link.table != link.parent])
    top = _top(tables, links, ancestors, person)
    tree = [top, *(name for name, above in ancestors.items() if top in above)]
    _tell_of_others(sorted(tables.keys() - tree), links, tree, has_constraints=bool(definitions))
    headers = {name: header_of(tables[name]) for name in tree}
    layout = Layout(top=top, headers=headers, links=(), definitions=dict(definitions))
    for name in tree:
        layout = _with_table(layout, [k for k in links if k.table == name and k.parent in tree])
    staff = [link for link in links if link.parent not in tree and holds_people(link)]
    return _with_own_keys(tables, layout, staff)


def check_keys_are_kept(columns: Mapping[str, Any] | None) -> None:
    """Without a key the tables would join by others, which may give a row to the wrong person."""
    specs = column_specs(columns)
    for name in columns or {}:
        if is_key_header(name) and specs[column_key(name)].is_dropped:
            raise Refusal(
                f"This site has --max-epsilon, so a run cannot drop {name!r}, which may be a key. "
                "The site's dictionary can."
            )


def check_links_are_kept(layout: Layout, columns: Mapping[str, Any] | None) -> None:
    """The same for a database's keys among the people's tables, which no header need show."""
    dropped = {key for key, spec in column_specs(columns).items() if spec.is_dropped}
    of_people = list(layout.tree)
    for parent in of_people:  # The list grows by the tables that name each.
        for name, definition in layout.definitions.items():
            for key in (key for key in definition.foreign_keys if key.parent == parent):
                if lost := [
                    c for c in key.columns + key.parent_columns if column_key(c) in dropped
                ]:
                    raise FedgenError(
                        f"Under privacy=dp, data.columns cannot drop {lost[0]!r}, which joins "
                        f"{name} to {parent}. The site's dictionary can."
                    )
                of_people += [] if name in of_people else [name]


def _guessed(headers: Mapping[str, tuple[str, ...]]) -> Iterator[Link]:
    """A key belongs to the table that it is named after, or else to the one with fewest keys."""
    keys = {
        name: {column_key(c): c for c in header if is_key_header(c)}
        for name, header in headers.items()
    }
    for name, of_table in keys.items():
        for key, column in of_table.items():
            holders = [other for other in keys if key in keys[other]]
            fewest = min(len(keys[other]) for other in holders)
            owners = [other for other in holders if is_named_after(column, other)]
            owners = owners or [other for other in holders if len(keys[other]) == fewest]
            by_id = [
                o for o in keys if "id" in keys[o] and key != "id" and is_named_after(column, o)
            ]
            if len(by_id) == 1 and by_id != [name]:
                yield Link(
                    table=name, column=column, parent=by_id[0], parent_column=keys[by_id[0]]["id"]
                )
            elif len(owners) == 1 and owners != [name] and key != "id":
                yield Link(
                    table=name, column=column, parent=owners[0], parent_column=keys[owners[0]][key]
                )


def _top(
    tables: Mapping[str, Table],
    links: list[Link],
    ancestors: Mapping[str, set[str]],
    person: str | None,
) -> str:
    """The highest table that has the person, or whose key names one, or else the highest of all."""

    def is_of_people(name: str) -> bool:
        if person is not None:
            return column_key(person) in map(column_key, tables[name].kinds)
        keys = [column_key(link.parent_column) for link in links if link.parent == name]
        return is_table_of_people(name, keys)

    below = {name: sum(name in above for above in ancestors.values()) for name in tables}
    top = max(list(filter(is_of_people, tables)) or tables, key=below.__getitem__)
    if person is not None:
        find_column(person, tables[top].kinds, f"The person is {person}, but the top table {top}")
    return top


def _tell_of_others(
    others: list[str], links: list[Link], tree: list[str], *, has_constraints: bool
) -> None:
    apart = [name for name in others if all(link.parent != name for link in links)]
    if len(tree) < 2 or (apart and not has_constraints):
        name = (apart or others)[0]
        raise FedgenError(
            f"Under privacy=dp only headers can show keys, and none joins {name} to {tree[0]}. "
            f"Give one, as in data.keys={{{name}.COLUMN: {tree[0]}.COLUMN}}."
        )
    if others:
        log.warning(
            "Under privacy=dp, samples have only the people's own tables, and not: %s.",
            ", ".join(others),
        )


def _with_table(layout: Layout, links: list[Link]) -> Layout:
    """Its parent is the lowest table that it must name, since rows without one are left out."""

    def rank(link: Link) -> tuple[bool, int]:
        required = layout.definition(link.table).required
        return {*link.columns} <= required, len(layout.ancestors(link.parent))

    upward = [link for link in links if link.table != link.parent]
    if upward:
        direct = max(upward, key=rank)
        higher = [link for link in upward if link.parent in layout.ancestors(direct.parent)]
        layout = layout.changed(links=(*layout.links, direct), repeated=(*layout.repeated, *higher))
    side = []
    for link in (link for link in links if link not in (*layout.links, *layout.repeated)):
        shared = (a for a in layout.ancestors(link.table) if a in layout.ancestors(link.parent))
        side.append(SideLink(**dict(link), scope=next(shared, None)))
    return layout.changed(side=(*layout.side, *side))


def _with_own_keys(tables: Mapping[str, Table], layout: Layout, staff: list[Link]) -> Layout:
    """A table's own key is withheld, and so is a doctor's.

    Samples number their keys, unless a database wants text.
    """
    identifiers, forms, unique = {}, {}, []
    for name in layout.tree:
        definition, columns = layout.definition(name), layout.data_columns(name)
        link = layout.link_of(name)
        declared = [kept_columns(tables[name], key) for key in definition.keys]
        declared += [k.parent_columns for k in layout.all_links if k.parent == name]
        # The other part of a key of several columns, such as a visit's number, is data.
        alone = [c for c in columns if all(c not in key or len(key) == 1 for key in declared)]
        keys = [c for c in alone if is_key_header(c) and is_named_after(c, name)]
        keys += [c for c in alone if column_key(c) == "id"]
        for key in filter(None, declared):
            # Sampling compares only a parent's rows. Any other key needs new values.
            if link is not None and {*link.columns} <= {*key}:
                unique.append(Unique(table=name, columns=key))
            elif not {*key} & {*keys}:
                keys += [c for c in key if c in columns and _can_be_made(definition, c)][-1:]
        if not columns and not layout.children(name):
            raise FedgenError(f"The table {name} has only keys, so leave it out under privacy=dp.")
        unique += [Unique(table=name, columns=(column,)) for column in keys]
        keys += [k.column for k in staff if k.table == name and k.column in columns]
        identifiers[name] = tuple(dict.fromkeys(keys))
        made = {*keys, *(layout.keys(name) - layout.foreign_keys(name))}
        forms[name] = {column: _form(definition, column) for column in sorted(made)}
    known = dict.fromkeys(unique)
    singles = (k.table for k in layout.links if Unique(table=k.table, columns=k.columns) in known)
    return layout.changed(
        identifiers=identifiers, forms=forms, unique=tuple(known), singles=tuple(singles)
    )


def _can_be_made(definition: Definition, column: str) -> bool:
    field = definition.fields.get(column)
    return field is None or field.is_whole or field.is_text


def _form(definition: Definition, column: str) -> Form:
    field = definition.fields.get(column)
    if field is None or not field.is_text:
        return Form(shape="integer", width=9).within(field.room if field else None)
    return Form(shape="uuid") if field.type == "uuid" else Form().within(field.room)
