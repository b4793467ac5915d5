"""From the drawn columns to the user's tables, with keys, lookups and headers as they came in."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from fedgen.compute import generator_for
from fedgen.related.drawn import Drawn, lineage_of
from fedgen.related.layout import PEOPLE, ROWS, Layout, Lookup
from fedgen.related.lineage import Lineage
from fedgen.related.schema import RelatedSchema
from fedgen.related.side_links import draw_side_link
from fedgen.related.vocabulary import vocabulary_columns, vocabulary_frame
from fedgen.tables.columns import Column, PlaceholderColumn
from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.links import linked_keys
from fedgen.tables.recodings.marks import Marks
from fedgen.tables.schema import TableSchema
from fedgen.text.dtype_names import zone_of


def user_tables(
    schema: RelatedSchema, drawn: Mapping[str, Drawn], prefix: str, firsts: Mapping[str, int]
) -> dict[str, pd.DataFrame]:
    """`firsts` has each table's rows in earlier chunks. For one table, the result has `ROWS`."""
    layout = schema.layout
    frames = {name: rows.frame.copy() for name, rows in drawn.items()}
    lineage = _where_allowed(lineage_of(layout, drawn))
    for name, frame in frames.items():
        for key in layout.keys(name) - layout.foreign_keys(name):
            column = _key_column(layout, name, key)
            keys = column.decode(np.zeros(len(frame)), f"{prefix}-{name}", firsts[name])
            frame[key] = column.written(keys)
        # A higher key is filled in more rows, so it is written last.
        upward = [link for link in (*layout.links, *layout.repeated) if link.table == name]
        for link in sorted(upward, key=lambda link: -len(layout.ancestors(link.parent))):
            may_be_empty = bool({name, *layout.ancestors(name)} & {*layout.optional})
            for header, key in zip(link.columns, link.parent_columns, strict=True):
                keys, rows = frames[link.parent][key], lineage.named(name, link.parent)
                frame[header] = linked_keys(keys, rows, may_be_empty=may_be_empty)
    for lookup in reversed(layout.lookups):
        _share_entries(schema, lookup, frames[lookup.table])
    cells = {name: rows.cells for name, rows in drawn.items()}
    for side in layout.side:
        rng = generator_for(prefix, str(side), firsts[layout.top])
        rows = draw_side_link(side, lineage, cells, rng)
        for header, key in zip(side.columns, side.parent_columns, strict=True):
            if header not in layout.keys(side.table):
                keys = frames[side.parent][key]
                frames[side.table][header] = linked_keys(keys, rows, may_be_empty=True)
    if layout.is_one_table:
        fixed = frames[PEOPLE][layout.data_columns(PEOPLE)].take(drawn[ROWS].parents)
        whole = pd.concat([frames[ROWS], fixed.reset_index(drop=True)], axis=1)
        return {ROWS: whole[list(layout.whole_header)]}
    for name in lookup_tables(layout):
        if name in layout.vocabularies:
            entries = [vocabulary_frame(layout, name, schema.entries[name])]
        else:
            uses = _uses(layout, name)
            entries = [frames[table][list(names)].rename(columns=names) for table, names in uses]
        frames[name] = one_row_a_code(layout, name, pd.concat(entries))
    return {name: frames[name][list(header)] for name, header in layout.headers.items()}


def _where_allowed(lineage: Lineage) -> Lineage:
    """A real link may dangle in a column that cannot be empty. A synthetic one names its host."""
    lacking = dict(lineage.lacking)
    layout = lineage.layout
    for link in (*layout.links, *layout.repeated):
        field = layout.definition(link.table).fields.get(link.column)
        if field is not None and field.is_required:
            below = layout.ancestors(link.table).index(link.parent)
            lacking[link.table] = lacking[link.table].clip(max=below)
    return Lineage(layout, lineage.parents, lacking)


def _key_column(layout: Layout, table: str, key: str) -> PlaceholderColumn:
    form = layout.forms.get(table, {}).get(key, Form())
    return PlaceholderColumn(name=key, form=form.text, counts=(1, 0))


def _share_entries(schema: RelatedSchema, link: Lookup, frame: pd.DataFrame) -> None:
    """Each row has drawn a doctor of its own. Rows whose doctors are alike now share one."""
    layout, kinds = schema.layout, schema.tables[link.table].column_kinds
    unique = (unique.columns for unique in layout.unique if unique.table == link.table)
    if not link.rows_an_entry or frame.empty or any(link.column in names for names in unique):
        return
    names = [link.column, *layout.looked_up(link).values()]
    traits = [frame[link.column].isna(), *(frame[n] for n in names if kinds[n].is_modelled)]
    alike = frame.groupby(traits, dropna=False, observed=True, sort=False)
    entries = [alike.ngroup(), alike.cumcount() // link.rows_an_entry]
    firsts = pd.Series(np.arange(len(frame))).groupby(entries).transform("first")
    frame[names] = frame[names].take(firsts).reset_index(drop=True)


def lookup_tables(layout: Layout) -> set[str]:
    return {link.parent for link in (*layout.lookups, *layout.vocabulary_links)}


def lookup_key(layout: Layout, lookup: str) -> list[str]:
    links = (*layout.lookups, *layout.vocabulary_links)
    return next(list(link.parent_columns) for link in links if link.parent == lookup)


def one_row_a_code(layout: Layout, lookup: str, entries: pd.DataFrame) -> pd.DataFrame:
    key = lookup_key(layout, lookup)
    return entries.dropna(subset=key).drop_duplicates(key).sort_values(key, ignore_index=True)


def new_entries(
    layout: Layout, chunks: Iterable[dict[str, pd.DataFrame]]
) -> Iterator[dict[str, pd.DataFrame]]:
    """The chunks, without the lookups' entries that an earlier one had."""
    seen: dict[str, set[tuple[object, ...]]] = {name: set() for name in lookup_tables(layout)}
    for chunk in chunks:
        for name, known in seen.items():
            keys = list(chunk[name][lookup_key(layout, name)].itertuples(index=False, name=None))
            chunk[name] = chunk[name][np.array([key not in known for key in keys], bool)]
            known.update(keys)
        yield chunk


def user_schema(schema: RelatedSchema, name: str) -> TableSchema:
    """The columns of one of `user_tables`, for the writers."""
    layout, known = schema.layout, dict[str, Column]()
    if name in layout.vocabularies:
        return TableSchema(columns=tuple(vocabulary_columns(layout, name, schema.entries[name])))
    for table in layout.tree if layout.is_one_table else {name} & schema.tables.keys():
        known |= _as_written(schema.tables[table])
    for table, names in _uses(layout, name):
        written = _as_written(schema.tables[table])
        known |= {original: written[used] for used, original in names.items()}
    if not layout.is_one_table:
        # A link is written as the column that it names, which may be a date or a category.
        upward = (link for link in (*layout.links, *layout.repeated) if link.table == name)
        for link in upward:
            above = user_schema(schema, link.parent).by_name
            pairs = zip(link.columns, link.parent_columns, strict=True)
            known |= {header: above[key] for header, key in pairs}
    table = PEOPLE if layout.is_one_table else name
    header = layout.whole_header or layout.headers[name]
    columns = {h: known.get(h) or _key_column(layout, table, h) for h in header}
    renamed = (column.model_copy(update={"name": h}) for h, column in columns.items())
    return TableSchema(columns=tuple(renamed))


def _as_written(table: TableSchema) -> dict[str, Column]:
    """A column with marks, such as ages beside `> 89`, is text in samples."""
    columns = table.by_name
    for marks in (step for step in table.recodings if isinstance(step, Marks)):
        column, texts = columns[marks.column], columns[marks.name]
        if marks.are_written(columns) and not zone_of(column.dtype):
            counts = (*texts.counts[: texts.missing], column.counts[column.missing], 0)
            columns[marks.column] = texts.model_copy(update={"counts": counts})
    return columns


def _uses(layout: Layout, lookup: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each table that refers to the lookup, and the lookup's names for its columns there."""
    for link in (link for link in layout.lookups if link.parent == lookup):
        others = {used: original for original, used in layout.looked_up(link).items()}
        yield link.table, dict(zip(link.columns, link.parent_columns, strict=True)) | others
