"""The tables that samples get in a database: the sites' definitions, or else ones from the keys."""

from collections.abc import Iterator

from fedgen.databases.definition import Definition, Field, ForeignKey
from fedgen.progress import log
from fedgen.related.keys import is_key_header
from fedgen.related.layout import Layout, Link
from fedgen.related.output import lookup_key, user_schema
from fedgen.related.schema import RelatedSchema
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.keys.forms import Form
from fedgen.tables.read import column_key
from fedgen.tables.sample.writers import fields_of


def sample_definitions(schema: RelatedSchema) -> dict[str, Definition]:
    layout = schema.layout
    # A table without rows, or that no key joins, is still made.
    others = {
        name: definition.model_copy(update={"foreign_keys": ()})
        for name, definition in layout.definitions.items()
        if name not in layout.headers
    }
    links = {link.plain for link in (*layout.links, *layout.repeated, *layout.side)}
    links |= {*layout.vocabulary_links}
    links |= {link.path[-1] if link.path else link.plain for link in layout.lookups}
    ordered = sorted(links, key=str)
    return others | {name: _definition(schema, name, ordered) for name in layout.headers}


def _definition(schema: RelatedSchema, name: str, links: list[Link]) -> Definition:
    layout = schema.layout
    declared, fields = layout.definition(name), _fields(schema, name, links)
    headers = {column_key(header): header for header in fields}
    primary, *unique = (
        tuple(headers.get(column_key(column), "") for column in key)
        for key in (declared.primary_key, *declared.unique)
    )
    keys = [key for key in (primary, *unique) if key and all(key) and _is_kept(schema, name, key)]
    # A database lets a link name only columns that are unique.
    for link in (link for link in links if link.parent == name):
        if {*link.parent_columns} not in map(set, keys):
            keys.append(link.parent_columns)
    if not declared.fields and not keys:
        keys = _own_keys(schema, name)[:1]
    has_primary = primary in keys or bool(keys and not declared.fields)
    foreign_keys = (
        ForeignKey(columns=link.columns, parent=link.parent, parent_columns=link.parent_columns)
        for link in links
        if link.table == name
    )
    return Definition(
        fields=fields,
        primary_key=keys[0] if has_primary else (),
        unique=tuple(keys[1:] if has_primary else keys),
        foreign_keys=tuple(foreign_keys),
    )


def _own_keys(schema: RelatedSchema, name: str) -> list[tuple[str, ...]]:
    """Of a file's table that no other names, such as `diagnosisid`."""
    columns = user_schema(schema, name).by_name
    found = (u.columns for u in schema.layout.unique if u.table == name and len(u.columns) == 1)
    return [
        (key,)
        for (key,) in found
        if is_key_header(key) and not columns[key].style.has_gaps and _is_kept(schema, name, (key,))
    ]


def _fields(schema: RelatedSchema, name: str, links: list[Link]) -> dict[str, Field]:
    columns, fields = user_schema(schema, name).by_name, _by_values(schema, name, links)
    for header, field in _declared(schema.layout, name):
        column = columns[header]
        is_key = name in schema.tables and header in schema.layout.keys(name)
        if field.is_required and not is_key and column.counts[column.missing]:
            log.warning("%s.%s may be empty in samples, so it is not NOT NULL.", name, header)
            field = field.model_copy(update={"is_required": False})
        if not field.is_typed or _is_too_small(field, column):
            field = fields[header].model_copy(update={"is_required": field.is_required})
        fields[header] = field
    return fields


def _is_too_small(field: Field, column: Column) -> bool:
    """SQLite's INTEGER holds 64 bits, and one site's text may be longer than another's may be."""
    if field.is_text:
        texts = column.values if isinstance(column, CategoryColumn) else ()
        return field.length is not None and any(len(text) > field.length for text in texts)
    if field.type != "integer":
        return False
    if isinstance(column, NumberColumn):
        return max(-column.lows[0], column.highs[-1]) >= 2**31
    return column.kind.is_identifier and (Form.read(column.form).width or 0) > len(str(2**31))


def _by_values(schema: RelatedSchema, name: str, links: list[Link]) -> dict[str, Field]:
    """A link has the type of the key that it names."""
    fields = fields_of(user_schema(schema, name))
    for link in (link for link in links if link.table == name):
        above = fields_of(user_schema(schema, link.parent))
        fields |= {c: above[key] for c, key in zip(link.columns, link.parent_columns, strict=True)}
    return fields


def _declared(layout: Layout, name: str) -> Iterator[tuple[str, Field]]:
    fields = {column_key(column): field for column, field in layout.definition(name).fields.items()}
    for header in layout.headers[name]:
        if column_key(header) in fields:
            yield header, fields[column_key(header)]


def _is_kept(schema: RelatedSchema, name: str, key: tuple[str, ...]) -> bool:
    """Whether no two synthetic rows can be equal in these columns."""
    layout, columns = schema.layout, user_schema(schema, name).by_name
    linked = {column for link in layout.all_links if link.table == name for column in link.columns}
    if any(columns[column].kind.is_identifier and column not in linked for column in key):
        return True
    if name not in layout.tree:
        return {*lookup_key(layout, name)} <= {*key}
    link = layout.link_of(name)
    is_known = any(u.table == name and {*u.columns} == {*key} for u in layout.unique)
    return is_known and link is not None and {*link.columns} <= {*key}
