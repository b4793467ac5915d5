"""Whether synthetic tables have the real ones' keys. One broken row keeps them from loading."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedgen.related.joined import Joined
from fedgen.related.keys import key_cells, parent_rows, repeats_in
from fedgen.related.layout import SideLink, Unique, listed_key
from fedgen.related.lineage import Lineage
from fedgen.related.schema import RelatedSchema
from fedgen.report.verdict import Fault
from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.links import MOSTLY

_TOLERATED = 2 * (1 - MOSTLY)
_TYPES = {"integer": "numbers", "digits": "numbers", "uuid": "UUIDs"}


def orphans(joined: Joined) -> int:
    """Rows whose link names no row, or is empty although no real one is."""
    return sum(
        strays.dangling
        if name in joined.layout.optional
        else max(strays.dangling, strays.loose + strays.left_out)
        for name, strays in joined.strays.items()
    )


def broken_structure(synthetic: Joined) -> Iterator[Fault]:
    for count, fault in _counts(synthetic):
        if count:
            yield Fault("fail", 1, f"{count:,} synthetic rows {fault}.")


def _counts(joined: Joined) -> Iterator[tuple[int, str]]:
    layout, tables = joined.layout, joined.tables
    yield orphans(joined), "have no parent"
    named = (Unique(table=link.parent, columns=link.parent_columns) for link in layout.all_links)
    for unique in {(u.table, frozenset(u.columns)): u for u in (*named, *layout.unique)}.values():
        yield repeats_in(tables[unique.table], unique.columns), f"repeat a value of {unique}"
    for link in (*layout.side, *layout.lookups):
        if str(link) not in layout.incomplete:
            key = f"{link.table}.{listed_key(link.columns)}"
            yield joined.unlisted(link), f"have a {key} that is not in {link.parent}"
    for link in (link for link in layout.side if link.table == link.parent):
        rows = parent_rows(tables, link)
        # Those at the top of a hierarchy may.
        if 2 * (count := int((rows == np.arange(len(rows))).sum())) > (rows >= 0).sum():
            yield count, f"name themselves in {link.table}.{link.column}"
    for link in layout.side:
        if link.scope is not None:
            yield from _outside_scope(joined, link, link.scope)


def _outside_scope(joined: Joined, link: SideLink, scope: str) -> Iterator[tuple[int, str]]:
    """Real links only mostly keep to it, so a few that do not are no fault."""
    lineage, rows = Lineage.of(joined.tables, joined.layout), parent_rows(joined.tables, link)
    here, there = (lineage.named(end, scope) for end in (link.table, link.parent))
    there, key = np.append(there, -1)[rows], f"{link.table}.{listed_key(link.columns)}"
    is_linked = (here >= 0) & (there >= 0)
    if (strays := int((is_linked & (here != there)).sum())) > _TOLERATED * is_linked.sum():
        yield strays, f"have a {key} that belongs to another row of {scope}"
    neighboured = int(pd.Series(here[here >= 0]).duplicated().sum())
    if link.is_chain and (gaps := neighboured - int(is_linked.sum())) > _TOLERATED * neighboured:
        yield gaps, f"have no {key}, although there is a row to name"


def lost_forms(schema: RelatedSchema, synthetic: Joined) -> Iterator[Fault]:
    """A column of numbers or UUIDs takes no other key."""
    layout = schema.layout
    for name, table in schema.tables.items():
        forms = {
            column.name: Form.read(column.form)
            for column in table.user_columns
            if column.kind.is_identifier
            and Unique(table=name, columns=(column.name,)) in layout.unique
        }
        for key, form in (forms | layout.forms.get(name, {})).items():
            cells, real = key_cells(synthetic.tables[name], key).dropna(), _TYPES.get(form.shape)
            if real and len(cells) and _TYPES.get(Form.of(cells).shape) != real:
                label = layout.qualified(name, key)
                yield Fault("fail", 1, f"The real {label} holds {real}, and the samples' does not.")
