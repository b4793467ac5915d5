"""Writes chunks of sampled rows to a file, and holds one chunk at a time."""

import re
from collections.abc import Callable, Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from fedgen.config.database_files import is_database
from fedgen.databases.definition import Definition, Field
from fedgen.errors import FedgenError
from fedgen.runs.output_file import output_file
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.schema import TableSchema
from fedgen.text.cells import from_values
from fedgen.text.dates import DAY
from fedgen.text.dtype_names import zone_of

Frames = Iterable[pd.DataFrame]
Writer = Callable[[Path, TableSchema, Frames], None]

_NAME = "synthetic"
_MAX_SHEET_ROWS = 1_048_575
# Where a spreadsheet would see a formula start, also if it splits lines at semicolons or tabs.
# A lone sign and a plain number are harmless.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?![+-]?[\d.]*(?:;|\Z))(?=[ "]*[=+@-])')
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# Arrow gives these an exponent, although they may be amounts.
_WRITTEN_OUT = (1e10, 1e18)
# Excel keeps 15 digits of a number.
_MAX_SHEET_INTEGER = 10**15
_FIRST_SHEET_YEAR = 1900
_MAX_SHEET_TEXT = 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def check_writable(path: Path, rows: int) -> None:
    if not is_database(path):
        writer_for(path, rows)


def write_rows(path: Path, schema: TableSchema, frames: Frames, rows: int) -> None:
    """To a file, or to the table `synthetic` of a database. A failure leaves either as it was."""
    if is_database(path):
        from fedgen.databases.writing import write_database

        definition = Definition(fields=fields_of(schema))
        write_database(path, {_NAME: definition}, ({_NAME: frame} for frame in frames))
        return
    write = writer_for(path, rows)
    with output_file(path) as scratch:
        write(scratch, schema, frames)


def fields_of(schema: TableSchema) -> dict[str, Field]:
    """The types of a database that hold the samples' columns."""
    from fedgen.databases.types import field_for

    fields = {name: field_for(cells) for name, cells in _full_row(schema).items()}
    return fields | {c.name: Field(type="bigint") for c in schema.user_columns if _are_integers(c)}


def _are_integers(column: Column) -> bool:
    """A text file's codes, such as a hospital's number, have no type but how they look."""
    if not isinstance(column, CategoryColumn) or column.dtype or column.form:
        return False
    return bool(column.values) and all(map(_INTEGER.fullmatch, column.values))


def _full_row(schema: TableSchema) -> pd.DataFrame:
    """A chunk may be empty in some column, so types come from a row that has every value."""
    return schema.decode(torch.zeros(1, len(schema.columns), dtype=torch.float64))


def writer_for(path: Path, rows: int) -> Writer:
    writers = {".csv": append_csv, ".parquet": _write_parquet, ".xlsx": _write_xlsx}
    suffix = path.suffix.lower()
    if suffix not in writers or path.is_dir():
        raise FedgenError(f"Rows go to a .csv, .parquet or .xlsx file, and {path} is none.")
    if suffix == ".xlsx" and rows > _MAX_SHEET_ROWS:
        raise FedgenError(f"A sheet holds at most {_MAX_SHEET_ROWS:,} rows. Use .csv or .parquet.")
    return writers[suffix]


def append_csv(path: Path, schema: TableSchema, frames: Frames) -> None:
    """A new file begins with the header."""
    import pyarrow.csv

    categories = [c for c in schema.by_name.values() if isinstance(c, CategoryColumn)]
    texts = [text for column in categories for text in (*column.values, column.form or "")]
    # Arrow quotes either all text or none. A lone empty cell needs quotes, or it is a blank line.
    is_lone = len(schema.user_columns) == 1
    quoting = "needed" if is_lone or any(map(_NEEDS_QUOTES.search, texts)) else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    names = [_escape_formula(name) for name in schema.column_kinds]
    header = ",".join(map(_quoted, names)) + "\n"
    with path.open("ab") as file:
        if not file.tell():
            file.write(header.encode())
        for frame in frames:
            cells = [_csv_cells(column, frame[column.name]) for column in schema.user_columns]
            if is_lone:
                cells = [cells[0].cast(pa.string()).fill_null("")]
            pyarrow.csv.write_csv(pa.table(cells, list(schema.column_kinds)), file, options)


def _csv_cells(column: Column, cells: pd.Series) -> pa.Array:
    if isinstance(column, NumberColumn):
        if _is_naive_date(cells):
            return _dates(column, cells)
        if cells.dtype.kind in "iuf":
            return _numbers(_dense(cells))
    if column.kind.is_identifier:
        return pa.array(cells, None if cells.dtype.kind == "i" else pa.string())
    codes, values = pd.factorize(cells)
    is_safe = isinstance(column, NumberColumn) and not column.kind.needs_escape
    escape = str if is_safe else _escape_formula
    texts = pa.array([escape(_text(value)) for value in values], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _text(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _dense(cells: pd.Series) -> pd.Series:
    return cells.sparse.to_dense() if isinstance(cells.dtype, pd.SparseDtype) else cells


def _numbers(cells: pd.Series) -> pa.Array:
    numbers = pa.array(cells, from_pandas=True)
    if not pa.types.is_floating(numbers.type):
        return numbers
    if not cells.abs().between(*_WRITTEN_OUT).any():
        return numbers
    texts = numbers.cast(pa.string()).to_pylist()
    return pa.array([_without_exponent(text) for text in texts], pa.string())


def _without_exponent(text: str | None) -> str | None:
    is_large = text and "e+" in text and abs(float(text)) <= _WRITTEN_OUT[1]
    return f"{Decimal(text):f}" if text and is_large else text


def _escape_formula(text: str) -> str:
    return _FORMULA.sub("'", text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _is_naive_date(cells: pd.Series) -> bool:
    """Any other date is written as text, with its offset."""
    return cells.dtype.kind == "M" and zone_of(str(cells.dtype)) is None


def _dates(column: NumberColumn, cells: pd.Series) -> pa.Array:
    """With no more digits than the column has."""
    moments = pa.array(from_values(cells))
    if column.step and not column.step % DAY:
        return moments.cast(pa.date32())
    return moments.cast(pa.timestamp("s")) if column.step >= 1 else moments


def _write_parquet(path: Path, schema: TableSchema, frames: Frames) -> None:
    import pyarrow.parquet

    types = pa.Schema.from_pandas(_for_arrow(_full_row(schema)), preserve_index=False)
    for place, field in enumerate(types):
        if pa.types.is_decimal(field.type):  # That row's numbers may be the shortest.
            types = types.set(place, field.with_type(pa.decimal128(38, field.type.scale)))
    with pyarrow.parquet.ParquetWriter(path, types) as writer:
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(_for_arrow(frame), types, preserve_index=False))


def _for_arrow(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet has no categories of intervals or periods."""
    columns = {name: _dense(cells) for name, cells in frame.items()}
    for name, cells in columns.items():
        if cells.dtype == "category" and cells.cat.categories.dtype.kind == "O":
            columns[name] = cells.cat.rename_categories(str)
    return pd.DataFrame(columns, copy=False)


def _write_xlsx(path: Path, schema: TableSchema, frames: Frames) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet(_NAME)

    def cell(value: Any) -> Any:
        if not _fits_a_sheet(value):
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > _MAX_SHEET_TEXT:
            raise FedgenError(
                f"A cell of a sheet holds at most {_MAX_SHEET_TEXT:,} characters, and "
                f"{value[:20]!r}... has {len(value):,}. Use .csv or .parquet."
            )
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", value))
        text.data_type = "s"  # Or openpyxl takes "=1+1" for a formula and "#N/A" for an error.
        return text

    try:
        sheet.append([cell(name) for name in schema.column_kinds])
        for frame in frames:
            columns = [_sheet_values(column, frame[column.name]) for column in schema.user_columns]
            for row in zip(*columns, strict=True):
                sheet.append([cell(value) for value in row])
    finally:
        book.save(path)  # Also when sampling fails, since it removes openpyxl's scratch file.


def _fits_a_sheet(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < _MAX_SHEET_INTEGER
    if isinstance(value, date):
        return value.year >= _FIRST_SHEET_YEAR and not getattr(value, "tzinfo", None)
    if isinstance(value, timedelta):
        return value >= timedelta(0)
    return isinstance(value, float | Decimal | time | None)


def _sheet_values(column: Column, cells: pd.Series) -> list[Any]:
    if isinstance(column, NumberColumn) and _is_naive_date(cells):
        return _dates(column, cells).to_pylist()
    if cells.dtype == "float32":
        cells = cells.astype(str).astype("float64")
    return cells.astype(object).where(cells.notna(), None).tolist()
