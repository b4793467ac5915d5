"""A DataFrame as a Parquet file that reads as the DataFrame itself would."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fedgen.errors import FedgenError
from fedgen.text.cells import as_text, from_values, spelled
from fedgen.text.dtype_names import ATTRIBUTE, category_levels, dtype_name


def write_frame(frame: pd.DataFrame, path: Path, label: str) -> None:
    if frame.columns.nlevels > 1 or frame.columns.map(str).has_duplicates:
        raise FedgenError(f"{label} needs one level of column names, and each name only once.")
    columns = {str(header): cells for header, cells in frame.reset_index(drop=True).items()}
    about = {
        name: {"dtype": dtype_name(cells), "levels": category_levels(cells)}
        for name, cells in columns.items()
    }
    arrays = {name: pa.array(storable(cells), from_pandas=True) for name, cells in columns.items()}
    pyarrow.parquet.write_table(pa.table(arrays, metadata={ATTRIBUTE: json.dumps(about)}), path)


def storable(cells: pd.Series) -> pd.Series:
    """As it is if Arrow gives it back so, and else as text."""
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    if isinstance(cells.dtype, pd.CategoricalDtype | pd.IntervalDtype | pd.PeriodDtype):
        return as_text(from_values(cells)).astype(object)
    try:
        stored = pa.array(cells, from_pandas=True).type
        # Arrow would move datetime objects to the first one's zone.
        if not (cells.dtype == object and getattr(stored, "tz", None)):
            return cells
    except (pa.ArrowException, TypeError, OverflowError):
        pass
    return cells.astype(object).map(spelled, na_action="ignore")
