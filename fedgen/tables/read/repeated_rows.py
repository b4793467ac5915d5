"""Compares tables' rows, whatever their files' formats and orders of columns."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fedgen.data.repeats import check_stand_once
from fedgen.tables.read.table import Table
from fedgen.text.headers import column_key

# In a table of few values single rows repeat anyway, but so many in a row do not.
_RUN = 16


def check_rows_stand_once(tables: Mapping[str, Table]) -> None:
    """`tables` are by the name that a message gives them."""
    if len(tables) < 2:
        return
    rows = dict(zip(tables, _row_hashes(list(tables.values())), strict=True))
    check_stand_once(rows, "rows")
    check_stand_once({name: _run_hashes(hashes) for name, hashes in rows.items()}, "rows")


def _row_hashes(tables: list[Table]) -> Iterator[np.ndarray]:
    """Over the columns that all the tables have, and have read alike."""
    columns = [{column_key(name): cells for name, cells in t.frame.items()} for t in tables]
    keys = [
        key
        for key, cells in sorted(columns[0].items())
        if all(key in other and other[key].dtype.kind == cells.dtype.kind for other in columns)
    ]
    for cells in columns:
        frame = pd.DataFrame({key: cells[key] for key in keys})
        yield pd.util.hash_pandas_object(frame, index=False).to_numpy() if keys else np.zeros(0)


def _run_hashes(rows: np.ndarray) -> np.ndarray:
    """Of every `_RUN` rows that follow one another. Sorted files share runs of a few values."""
    if len(rows) < _RUN:
        return rows[:0]
    windows = np.lib.stride_tricks.sliding_window_view(rows, _RUN)
    changes = np.convolve(rows[1:] != rows[:-1], np.ones(_RUN - 1), "valid")
    weights = pd.util.hash_array(np.arange(_RUN))
    return (windows @ weights)[changes >= _RUN / 2]
