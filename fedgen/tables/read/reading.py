"""A file, a folder of files or a DataFrame, to a `Table`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.read import formats
from fedgen.tables.read.cells import from_values
from fedgen.tables.read.columns import (
    CODED,
    NUMERIC,
    ColumnSpec,
    Kind,
    column_key,
    column_specs,
    find_column,
    tidy,
)
from fedgen.tables.read.guessing import guess
from fedgen.tables.read.layout import check_width, find_table
from fedgen.tables.read.parsing import Cells
from fedgen.tables.read.table import Table, stack

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]
Specs = Mapping[str, ColumnSpec]

_PARQUET, _WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_TEXT = (".csv", ".tsv", ".tab")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip", ".pkl")
_COMPANION = re.compile(r"(readme|licen[cs]e)\b.*|.*\.(md|ya?ml)", re.IGNORECASE)
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


def read_table(
    source: Source,
    columns: Mapping[str, Any] | None = None,
    kinds: Mapping[str, Kind] | None = None,
    *,
    label: str = "the DataFrame",
) -> Table:
    """`columns` is `data.columns`. With `kinds` nothing is guessed, as in `Table.as_kinds`.

    Messages call a file by its path, and a DataFrame by `label`.
    """
    specs = column_specs(columns)
    if isinstance(source, pd.DataFrame):
        cells, dtypes = _frame_cells(source, label, specs)
    elif not isinstance(source, str | os.PathLike):
        raise FedgenError(f"A table is a path or a DataFrame, not a {type(source).__name__}.")
    elif (path := Path(source).expanduser()).is_dir():
        return stack([read_table(file, columns, kinds) for file in table_files(path)], str(path))
    else:
        cells, dtypes = _file_cells(path, specs)
    if cells.frame.empty:
        raise FedgenError(f"{cells.origin} has no rows of data.")
    if kinds is not None:
        unread = Table(cells.frame, dict.fromkeys(cells.frame, "drop"), dtypes, cells=cells)
        return unread.as_kinds(kinds)
    for name in columns or {}:
        if specs[column_key(name)].kind != "drop":
            find_column(name, cells.frame, f"data.columns does not fit: {cells.origin}")
    guesses = {name: guess(cells, name, dtypes.get(name)) for name in cells.frame}
    frame = pd.DataFrame({name: values for name, (_, values) in guesses.items()})
    found = {name: kind for name, (kind, _) in guesses.items()}
    units = {column_key(name): cells.unit(name) for name in found if found[name] in NUMERIC}
    spellings = {column_key(n): cells.spellings(n) for n in found if found[n] == "category"}
    return Table(frame, found, dtypes, cells=cells, units=units, spellings=spellings)


def table_files(folder: Path, *, folders: bool = False) -> list[Path]:
    """The tables in `folder`, sorted, and with `folders` its sub-folders that hold some."""
    found = _tables_in(folder)
    if folders:
        found += [path for path in _visible(folder) if path.is_dir() and _tables_in(path)]
    if not found:
        raise FedgenError(f"{folder} holds no .csv, .tsv, .parquet or .xlsx file.")
    others = [path for path in _visible(folder) if path not in found]
    if passed := [path.name for path in others if not _COMPANION.fullmatch(path.name)]:
        log.warning(
            "In %s these are not read: %s. Save those that hold rows there as .csv, .tsv, "
            ".parquet or .xlsx files.",
            *(folder, ", ".join(passed[:10]) + (", ..." if passed[10:] else "")),
        )
    return sorted(found)


def _visible(folder: Path) -> list[Path]:
    # Not Excel's lock files, nor what macOS and Spark leave behind.
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$", "_")))


def _tables_in(folder: Path) -> list[Path]:
    files = [path for path in _visible(folder) if path.is_file()]
    for path in files:
        if path.suffix.lower() in (".xls", ".xlsb", ".ods"):
            raise _unsupported(path)  # Passing over it would lose a site in silence.
    tables = [path for path in files if path.suffix.lower() in _TEXT + _PARQUET + _WORKBOOK]
    # Beside other tables, a .txt file is a note.
    return tables or [p for p in files if p.suffix.lower() == ".txt" and p.stem.lower() != "readme"]


def _unsupported(path: Path) -> FedgenError:
    return FedgenError(f"Cannot read {path}. Save it as .csv, .tsv, .parquet or .xlsx.")


def _file_cells(path: Path, specs: Specs) -> tuple[Cells, dict[str, str]]:
    suffix, origin = path.suffix.lower(), str(path)
    if not path.exists():
        raise FedgenError(f"There is no file {path}.")
    if suffix in _UNSUPPORTED:
        raise _unsupported(path)
    try:
        if suffix in _PARQUET:
            return _frame_cells(_read_parquet(path), origin, specs)
        rows, delimiter = (
            (formats.sheet_rows(path), ",") if suffix in _WORKBOOK else formats.text_rows(path)
        )
    except (FedgenError, MemoryError):
        raise
    except Exception as error:  # A damaged file raises whatever the zip, XML or Arrow code meets.
        raise FedgenError(f"Cannot read {path} as a {suffix} file: {error}") from None
    header, columns, lines = find_table(rows, origin)
    frame = pd.DataFrame({name: columns[i] for i, name in _names(header, columns, origin).items()})
    return Cells(frame, origin, specs, lines, delimiter), {}


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        check_width(len(parquet.schema_arrow), str(path))
        frame = parquet.read().to_pandas(integer_object_nulls=True)
    # Arrow gives categories back only if they are text.
    for column in (parquet.schema_arrow.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and (name := column["name"]) in frame:
            is_coded = pd.api.types.infer_dtype(frame[name]) in ("integer", "floating")
            frame[name] = frame[name].astype("category") if is_coded else frame[name]
    # In the file, an index with a name is a column like the others.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def _frame_cells(frame: pd.DataFrame, origin: str, specs: Specs) -> tuple[Cells, dict[str, str]]:
    check_width(frame.shape[1], origin)
    if frame.columns.nlevels > 1:
        raise FedgenError(f"{origin} has several levels of column names. Flatten them to one.")
    header = [str(name) for name in frame.columns]
    columns = [
        pd.Series(np.full(len(frame), np.nan))
        if specs.get(column_key(name), ColumnSpec()).kind == "drop"
        else from_values(frame.iloc[:, position])
        for position, name in enumerate(header)
    ]
    names = _names(header, columns, origin)
    cells = Cells(pd.DataFrame({name: columns[i] for i, name in names.items()}), origin, specs)
    return cells, {name: _dtype_name(frame.dtypes.iloc[i]) for i, name in names.items()}


def _dtype_name(dtype: Any) -> str:
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    return CODED.get(dtype.categories.dtype.kind, "category") if is_categorical else str(dtype)


def _names(header: Sequence[str], columns: Sequence[pd.Series], origin: str) -> dict[int, str]:
    """By position. A column without a header is left out if it is empty or numbers the rows."""
    names: dict[int, str] = {}
    keys = set()
    for position, (text, cells) in enumerate(zip(header, columns, strict=True)):
        name = " ".join(tidy(text).split("\n"))
        if _UNNAMED.fullmatch(name):
            if not cells.count() or (position == 0 and cells.is_unique and len(header) > 1):
                continue
            name = f"column {position + 1}"
        if column_key(name) in keys:
            raise FedgenError(f"{origin} has two columns named {name!r}. Rename one.")
        keys.add(column_key(name))
        names[position] = name
    return names
