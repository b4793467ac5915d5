"""`fedgen fill`: a file with its gaps filled, written as the file was."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from fedgen.runs.output_file import output_file
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.models.base import TableGenerator
from fedgen.tables.read import Table, column_key, read_table
from fedgen.tables.read.files import TEXT, WORKBOOK
from fedgen.tables.read.frame_file import storable
from fedgen.tables.sample.fill import fill_frame
from fedgen.tables.sample.writers import _escape_formula, _fits_a_sheet, writer_for
from fedgen.text import numbers
from fedgen.text.cells import as_text, is_text, spelled
from fedgen.text.imitation import Habits, habits_of, writer_like

_EXAMPLES = 200


def fill_file(model: TableGenerator, source: Path, output: Path, seed: int) -> None:
    table = read_table(source)
    writer_for(output, len(table))  # Refuses a format that cannot be written.
    suffix = output.suffix.lower()
    delimiter = table.cells.delimiter if table.cells else ","
    if source.suffix.lower() == suffix == ".parquet":
        filled = fill_frame(model, pd.read_parquet(source), seed)  # With all its types.
    else:
        columns = {column_key(column.name): column for column in model.schema.user_columns}
        given = {name: _given(table, name, columns.get(column_key(name))) for name in table.kinds}
        filled = fill_frame(model, pd.DataFrame(given), seed)
        examples = [_examples(table, name) for name in table.kinds]
        habits = habits_of(examples, has_decimal_commas=delimiter == ";")
        for name in table.kinds:
            if suffix == ".csv" or not _may_be_typed(table, name, columns.get(column_key(name))):
                filled[name] = _as_written(table, name, filled[name], habits)
    with output_file(output) as scratch:
        if suffix == ".csv":
            _write_csv(filled, scratch, delimiter, _encoding_after(source))
        elif suffix == ".parquet":
            _write_parquet(filled, scratch)
        else:
            _write_workbook(filled, scratch, _number_formats(source))


def _texts(table: Table, name: str) -> pd.Series:
    return as_text(table.raw_cells(name)).astype(object)


def _is_in_a_form(table: Table, name: str) -> bool:
    """Parsing would take from <0.01 its sign, and from 08:30 or 20240131 its form."""
    return column_key(name) in table.marks or column_key(name) in table.forms


def _given(table: Table, name: str, column: Column | None) -> pd.Series:
    """Returns the column as the model is to read it."""
    wants_text = column is not None and not isinstance(column, NumberColumn)
    if _is_in_a_form(table, name) or (wants_text and name not in table.dtypes):
        return _texts(table, name)
    values = table.frame[name]
    return values.convert_dtypes() if table.kinds[name].is_whole else values


def _may_be_typed(table: Table, name: str, column: Column | None) -> bool:
    """Whether a workbook or Parquet can hold the values in place of their texts, at no loss."""
    kind, cells = table.kinds[name], table.raw_cells(name)
    if not is_text(cells) or kind.is_date or kind.is_empty:
        return True
    if name in table.dtypes and not kind.is_numeric:
        return True
    if isinstance(column, NumberColumn):
        return not numbers.units(cells.cat.categories.tolist())
    pairs = pd.DataFrame({"text": _texts(table, name), "value": table.frame[name]})
    pairs = pairs.dropna(subset="text").drop_duplicates("text")
    return all(spelled(value) == text.removesuffix(".0") for text, value in pairs.to_numpy())


def _as_written(table: Table, name: str, filled: pd.Series, habits: Habits) -> pd.Series:
    """Returns the given cells as they stood, and the drawn ones in the same way."""
    texts, values = _texts(table, name), table.frame[name]
    is_given = values.notna() if table.kinds[name].is_ordered else texts.notna()
    if table.kinds[name].is_empty:
        is_given[:] = False
    is_drawn = ~is_given & filled.notna()
    write: Callable[[Any], str] = spelled
    if table.kinds[name].is_ordered or table.kinds[name].is_empty:
        write = writer_like(_examples(table, name), habits)
    return texts.mask(is_drawn, filled[is_drawn].astype(object).map(write))


def _examples(table: Table, name: str) -> dict[str, Any]:
    """Returns some of an ordered column's texts, each with its value."""
    if not table.kinds[name].is_ordered:
        return {}
    texts, values = _texts(table, name), table.frame[name]
    firsts = texts[values.notna()].drop_duplicates().index[:_EXAMPLES]
    return dict(zip(texts[firsts], values[firsts].astype(object), strict=True))


def _encoding_after(source: Path) -> str:
    """Excel takes a file for UTF-8 only by its mark, so only plain UTF-8 comes back without one."""
    if source.suffix.lower() not in TEXT:
        return "utf-8"
    content = source.read_bytes()
    is_plain = content.decode(errors="replace").encode() == content.removeprefix(codecs.BOM_UTF8)
    return "utf-8" if is_plain else "utf-8-sig"


def _csv_text(cell: Any) -> str:
    """A number such as -1,5 or +3% is no formula."""
    text = spelled(cell)
    return text if numbers.is_number(text) else _escape_formula(text)


def _number_formats(source: Path) -> dict[str, str]:
    """A workbook's 3% is 0.03 with a format, and its 1.10 is 1.1 with another."""
    from fedgen.tables.read import formats  # Its libraries would slow the start of sampling.

    return formats.number_formats(source.read_bytes()) if source.suffix.lower() in WORKBOOK else {}


def _write_csv(frame: pd.DataFrame, path: Path, delimiter: str, encoding: str) -> None:
    texts = frame.astype(object).map(_csv_text, "ignore").rename(columns=_escape_formula)
    texts.to_csv(path, sep=delimiter, index=False, lineterminator="\n", encoding=encoding)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    stored = frame.apply(lambda column: storable(column) if column.dtype == object else column)
    stored.to_parquet(path)


def _write_workbook(frame: pd.DataFrame, path: Path, number_formats: dict[str, str]) -> None:
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        cells = frame.astype(object).map(lambda c: c if _fits_a_sheet(c) else str(c), "ignore")
        cells.to_excel(book, sheet_name="filled", index=False)
        for name, column in zip(frame.columns, book.sheets["filled"].columns, strict=True):
            number_format = number_formats.get(column_key(name), "General")
            for cell in column:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # Or openpyxl takes "=1+1" for a formula.
                elif number_format != "General":
                    cell.number_format = number_format
