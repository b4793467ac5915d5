"""Whether synthetic tables have the real ones' keys. One broken row keeps them from loading."""

from collections.abc import Iterator

import numpy as np

from fedgen.related.joined import Joined
from fedgen.related.keys import parent_rows, repeats_in
from fedgen.related.layout import Unique, listed_key
from fedgen.report.verdict import Fault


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
