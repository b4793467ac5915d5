"""The short view with which `fedgen schema` begins for related tables."""

from collections.abc import Iterator

from fedgen.related.layout import Layout
from fedgen.related.schema import RelatedSchema
from fedgen.related.shared_layout import in_words
from fedgen.tables.columns import CategoryColumn, Column

# From this share of a column's rows on, rare values that are lost change what samples show.
_MUCH = 0.1


def overview(schema: RelatedSchema, keys: Layout) -> Iterator[str]:
    """`keys` are those that a run would use."""
    layout = schema.layout
    yield "Tables"
    for name, table in schema.tables.items():
        size = f"about {table.row_count:,.0f} rows, {len(layout.headers[name])} columns"
        yield f"  {name or 'people'}: {size}, {len(table.rules.texts)} rules"
    yield "Keys" if keys == layout else "Keys, as a private site finds them"
    yield from (f"  {sentence}" for sentence in in_words(keys))
    yield "To decide"
    yield from (f"  {line}" for line in list(_decisions(schema)) or ["Nothing."])


def _decisions(schema: RelatedSchema) -> Iterator[str]:
    layout, columns = schema.layout, dict[str, Column]()
    for name, table in schema.tables.items():
        keys = {u.columns[0] for u in layout.unique if u.table == name and len(u.columns) == 1}
        for header in layout.data_columns(name):
            if header not in {*keys, *layout.withheld(name)}:
                label = header if layout.is_one_table else f"{name}.{header}"
                columns[label] = table.by_name[header]
    if names := [name for name, column in columns.items() if column.kind.is_identifier]:
        yield f"Withheld, so samples get placeholders: {', '.join(names)}."
        yield "  If one of them is data, give it a `kind` in data.columns."
    if names := [name for name, column in columns.items() if _rare_share(column) >= _MUCH]:
        yield f"Many rows have a value too rare to leave a site: {', '.join(names)}."
        yield "  Samples have commoner values there. Coarser codes in a dictionary keep more."
    if not layout.is_one_table and (names := [n for n in layout.tree[1:] if n not in layout.order]):
        yield f"No date gives the order of: {', '.join(names)}."
        yield "  If a parent's rows have an order, name its column in data.order."


def _rare_share(column: Column) -> float:
    is_category = isinstance(column, CategoryColumn)
    return column.counts[-1] / sum(column.counts) if is_category else 0.0
