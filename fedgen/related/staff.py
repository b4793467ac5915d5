"""A lookup of people, such as doctors. They are not the site's people, but are protected too."""

from collections.abc import Mapping
from dataclasses import replace

from fedgen.related.layout import Layout
from fedgen.related.roles import holds_people
from fedgen.tables.read import Table


def without_rare_details(
    tables: Mapping[str, Table], layout: Layout, min_count: int
) -> dict[str, Table]:
    """Many patients share one doctor's date of birth, so only a count of doctors can protect it."""
    changed = dict(tables)
    for link in (link for link in layout.lookups if link.rows_an_entry and holds_people(link)):
        table = changed[link.parent]
        frame, cells = table.frame.copy(), table.cells
        keys = {step.column for other in layout.lookups for step in other.path[1:]}
        details = (name for name in layout.looked_up(link) if name not in keys)
        for name in (name for name in details if table.kinds[name].is_modelled):
            is_common = frame[name].map(frame[name].value_counts()) >= min_count
            frame[name] = frame[name].where(is_common, None)
            if cells is not None:
                raw = cells.frame.assign(**{name: cells.frame[name].where(is_common)})
                cells = replace(cells, frame=raw)
        changed[link.parent] = replace(table, frame=frame, cells=cells)
    return changed
