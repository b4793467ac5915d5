"""Removes the values that never leave a site, before any handler sees its table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.tables.kinds import CATEGORY, ID, Kind
from fedgen.tables.read.files import site_label
from fedgen.tables.read.table import Table, Withheld
from fedgen.text.cells import WITHHELD, text_cells
from fedgen.text.headers import column_key


def without_identifiers(table: Table) -> Table:
    """Dropped columns are gone, and an identifier keeps only whether its cell is filled."""
    kinds: dict[str, Kind] = {
        name: kind for name, kind in table.kinds.items() if not kind.is_dropped
    }
    if table.identity.column in kinds:
        kinds[table.identity.column] = ID
    frame, withheld = table.frame[list(kinds)].copy(deep=False), dict(table.withheld)
    raw = None if table.cells is None else table.cells.frame.filter(list(kinds))
    table = replace(table, kinds=kinds)
    for name in kinds:
        if not kinds[name].is_identifier or column_key(name) in withheld:
            continue
        withheld[column_key(name)] = Withheld(table.reading(name), hashed_texts(frame[name]))
        codes = np.where(frame[name].isna(), -1, 0)
        frame[name] = np.array([WITHHELD, None], dtype=object)[codes]
        if raw is not None:
            raw[name] = text_cells(codes, [WITHHELD])
    kept = set(map(column_key, kinds)) - withheld.keys()
    return replace(
        table,
        frame=frame,
        cells=table.cells and replace(table.cells, frame=raw),
        dtypes={name: dtype for name, dtype in table.dtypes.items() if name in kinds},
        withheld=withheld,
        marks={key: marks for key, marks in table.marks.items() if key in kept},
        spellings={key: ways for key, ways in table.spellings.items() if key in kept},
    )


def hashed_texts(cells: pd.Series) -> np.ndarray:
    """Of the distinct cells. Bare numbers are left out, since any two columns may share those."""
    texts = (text for text in cells.dropna().unique() if isinstance(text, str))
    return pd.util.hash_array(np.array([text for text in texts if not text.isdigit()], object))


def with_site_column(table: Table, column: str | None, site: str) -> Table:
    """It comes first, so that a model draws all other cells given the site."""
    if column is None:
        return table
    if column_key(column) in map(column_key, table.kinds):
        raise FedgenError(f"data.site_column={column}: {table.origin} has that column already.")
    frame = table.frame.copy(deep=False)
    frame.insert(0, column, site_label(site))
    return replace(table, frame=frame, kinds={column: CATEGORY, **table.kinds})
