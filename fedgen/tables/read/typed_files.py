"""Files that store each value with its type, to DataFrames."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from fedgen.tables.read.statistics_times import with_times
from fedgen.text.cells import spelled
from fedgen.text.dtype_names import ATTRIBUTE
from fedgen.text.headers import check_width

_MIN_LABELLED = 0.9
_XPORT_CARD = 80
_XPORT_ROWS = re.compile(rb"HEADER RECORD\*{7}OBS(?:V8|  )   HEADER RECORD")


def _parquet(content: bytes, origin: str) -> pd.DataFrame:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    check_width(len(parquet.schema_arrow), origin)
    return _from_arrow(parquet.read())


def _feather(content: bytes, origin: str) -> pd.DataFrame:
    import pyarrow.feather

    return _from_arrow(pyarrow.feather.read_table(pa.BufferReader(content)))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    names = (table.schema.metadata or {}).get(ATTRIBUTE.encode())
    frame = table.to_pandas(integer_object_nulls=True, ignore_metadata=names is not None)
    # Parquet gives categories back only if they are text.
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and (name := column["name"]) in frame:
            is_coded = pd.api.types.infer_dtype(frame[name]) in ("integer", "floating")
            frame[name] = frame[name].astype("category") if is_coded else frame[name]
            if is_coded and column["metadata"]["ordered"]:
                frame[name] = frame[name].cat.as_ordered()
    frame.attrs[ATTRIBUTE] = json.loads(names or "{}")
    # In the file, an index with a name is a column like the others.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def _json_lines(content: bytes, origin: str) -> pd.DataFrame:
    # pandas' own reader turns an 18-digit integer into a float if its column has a gap.
    rows = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            rows += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError):
            raise ValueError(f"line {number} is not one JSON object") from None
    check_width(len(set().union(*rows)), origin)
    return pd.DataFrame(rows, dtype=object)


def _statistics(reader: str, content: bytes, origin: str, each_cell: bool = False) -> pd.DataFrame:
    """Stata, SAS or SPSS. A column of labelled codes holds the labels."""
    import pyreadstat

    read = getattr(pyreadstat, reader)
    frame, about = read(io.BytesIO(content), disable_datetime_conversion=each_cell)
    if each_cell:
        for name, display_format in about.original_variable_types.items():
            frame[name] = with_times(frame[name], reader, display_format)
    if reader == "read_xport":
        _check_whole(content, sum(about.variable_storage_width.values()))
    for name, labels in about.variable_value_labels.items():
        texts = _distinct(labels)
        if each_cell:
            frame[name] = frame[name].astype(object).replace(texts)
        elif _is_labelled(frame[name], texts):
            strays = {code: spelled(code) for code in frame[name].dropna().unique()}
            frame[name] = frame[name].map(strays | texts).astype("category")
    return frame


def _distinct(labels: dict[Any, str]) -> dict[Any, str]:
    """Two codes with one label stay apart."""
    uses = Counter(labels.values())
    return {
        code: label if uses[label] == 1 else f"{label} ({spelled(code)})"
        for code, label in labels.items()
        if label.strip()
    }


def _is_labelled(cells: pd.Series, labels: dict[Any, str]) -> bool:
    """A stray code must not make one site read numbers where the others read labels.

    A measurement with a label for 999, or a scale with labels at its ends, stays numbers.
    """
    rows = cells[cells != ""].value_counts()
    has_label = rows.index.isin(list(labels))
    return 2 * has_label.sum() > len(rows) and rows[has_label].sum() >= _MIN_LABELLED * rows.sum()


def _check_whole(content: bytes, row_bytes: int) -> None:
    """A transport file states no number of rows, but fills its last card with spaces."""
    header = _XPORT_ROWS.search(content)
    rows = len(content) - (header.start() + _XPORT_CARD) if header else 0
    rest = content[len(content) - rows % row_bytes :]
    if len(content) % _XPORT_CARD or len(rest) >= _XPORT_CARD or rest.strip(b" \0"):
        raise ValueError("it is cut short. Copy or export it again")


# By suffix. Each takes the file's bytes, and its name for messages.
READERS: dict[str, Callable[[bytes, str], pd.DataFrame]] = {
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".feather", ".arrow"), _feather),
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    **dict.fromkeys((".sav", ".zsav"), partial(_statistics, "read_sav")),
    ".dta": partial(_statistics, "read_dta"),
    ".sas7bdat": partial(_statistics, "read_sas7bdat"),
    ".xpt": partial(_statistics, "read_xport"),
}


def read_each_cell(suffix: str, content: bytes, origin: str) -> pd.DataFrame:
    """A value with a label gets it, whatever the other values of its column are."""
    read = READERS[suffix]
    return (
        read(content, origin, each_cell=True)
        if isinstance(read, partial)
        else read(content, origin)
    )
