"""A private site's files as text, read so that no row decides how another is read.

The usual reader weighs all rows to find the encoding, the delimiter, the header and the columns.
Here those follow from the header line and the declarations alone, and no row can cause an error.
"""

import codecs
import csv
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError, Refusal
from fedgen.progress import log
from fedgen.tables.kinds import CATEGORY, DROP, Kind
from fedgen.tables.read import cell_by_cell, formats, typed_files
from fedgen.tables.read.cell_by_cell import TYPED
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.read.far_times import without_far_times
from fedgen.tables.read.files import FORMATS, WORKBOOK, content_of, format_of, table_files
from fedgen.tables.read.header import extent, is_series
from fedgen.tables.read.parsing import Cells
from fedgen.tables.read.reading import column_name, reading_errors
from fedgen.tables.read.summary_rows import says_it_is_summary
from fedgen.tables.read.table import Table
from fedgen.tables.read.translation import translated
from fedgen.text.cells import as_text, from_values, spelled, text_cells
from fedgen.text.dates import is_date
from fedgen.text.headers import check_width, column_key, find_column
from fedgen.text.identifiers import is_personal
from fedgen.text.numbers import is_number

_DELIMITERS = "\t;|,"
_TITLE_LINES = 50
_LINES_OF_A_ROW = 200
_LINE_END = re.compile(r"\r\n?|\n")
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_site_table(
    path: Path, columns: Mapping[str, Any] | None, dictionary: Dictionary | None = None
) -> Table:
    """A file, or a folder of files with the same columns. `cell_by_cell` reads the values."""
    dictionary = dictionary or Dictionary()
    specs = dictionary.specs_over(columns)
    declared = [name for name in columns or {} if not specs[column_key(name)].is_dropped]
    named = [name for name in declared if not dictionary.changes(name)]
    files = [_read_file(file, named) for file in (table_files(path) if path.is_dir() else [path])]
    table = _as_table(files, str(path), columns, dictionary)
    for name in declared:
        find_column(name, table.kinds, f"data.columns does not fit: {path}")
    return table


def read_related_table(
    name: str,
    source: Path | pd.DataFrame,
    columns: Mapping[str, Any] | None,
    dictionary: Dictionary,
) -> Table:
    """One of a site's related tables. `columns` and the `dictionary` may list other tables'."""
    if isinstance(source, Path):
        texts, delimiter = _read_file(source, [])
    else:
        texts, delimiter = {str(header): _as_text(cells) for header, cells in source.items()}, TYPED
    origin = f"the table {name}"
    return _as_table([(texts, delimiter)], origin, columns, dictionary.for_table(name, texts))


def _as_table(
    files: list[tuple[dict[str, np.ndarray], str]],
    origin: str,
    columns: Mapping[str, Any] | None,
    dictionary: Dictionary,
) -> Table:
    if dictionary.absent:
        raise Refusal(
            f"Under privacy=dp every site needs every column, and {min(dictionary.absent)!r} is "
            "absent at this one. Take it out of the dictionary, and give it `kind: drop`."
        )
    names = list(files[0][0])
    text = {}
    for name in names:
        parts = [frame[find_column(name, frame, f"A file in {origin}")] for frame, _ in files]
        codes, distinct = pd.factorize(np.concatenate(parts))
        text[name] = text_cells(codes, distinct)
    frame = pd.DataFrame(text)
    delimiters = {delimiter for _, delimiter in files}
    delimiter = TYPED if TYPED in delimiters else min(delimiters)
    cells = Cells(frame, origin, dictionary.specs_over(columns), np.arange(len(frame)), delimiter)
    cells = translated(cells, dictionary, cell_by_cell.read_column)
    kinds: dict[str, Kind] = {
        name: DROP if cells.spec(name).is_dropped else CATEGORY for name in cells.frame
    }
    dtypes = dict.fromkeys(kinds, "object") if delimiter == TYPED else {}
    return Table(cells.frame, kinds, dtypes, cells=cells)


def _read_file(path: Path, named: Sequence[str]) -> tuple[dict[str, np.ndarray], str]:
    """Each column's text, and the delimiter."""
    with reading_errors(path):
        suffix, content, delimiter = format_of(path), content_of(path), TYPED
        if suffix in (".jsonl", ".ndjson"):
            frame = _json_lines(content, named, path)
        elif suffix in (".parquet", ".pq", ".feather", ".arrow"):
            frame = typed_files.read_each_cell(".feather", without_far_times(content), str(path))
        elif suffix in typed_files.READERS:
            frame = typed_files.read_each_cell(suffix, content, str(path))
        elif suffix in WORKBOOK:
            grid = [row.cells for row in formats.sheet_rows(content, path, only_sheet=True)]
            start = _header_position([[cells] for cells in grid[:_TITLE_LINES]], named, path)
            width = extent(grid[start])
            header, *rows = (cells[:width] for cells in grid[start:])
            frame = _records(header, rows, path)
        else:
            frame, delimiter = _delimited(_lines(content), named, path)
    check_width(frame.shape[1], str(path))
    found: dict[str, np.ndarray] = {}
    for position, title in enumerate(frame.columns):
        name = column_name(str(title)) or f"column {position + 1}"
        if column_key(name) in map(column_key, found):
            raise FedgenError(f"{path} has two columns named {name!r}. Rename one.")
        if column_name(str(title)) or column_key(name) in map(column_key, named):
            found[name] = _as_text(frame.iloc[:, position])
    if not found:
        raise FedgenError(f"{path} has no column with a name.")
    return found, delimiter


def _as_text(values: pd.Series) -> np.ndarray:
    """The same text for a value whatever the dtype, which one gap or one typo can change."""
    if values.dtype.kind in "fM":
        return as_text(from_values(values)).to_numpy(object)
    return values.astype(object).map(spelled, na_action="ignore").to_numpy(object)


def _lines(content: bytes) -> list[str]:
    """By a byte-order mark, or else each line as UTF-8 if it is that, or as Windows-1252."""
    for mark, encoding in _WIDE_ENCODINGS.items():
        if content.startswith(mark):
            return _LINE_END.split(content.decode(encoding, "replace"))
    lines = []
    for line in content.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"").splitlines():
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode("windows-1252", "replace"))
    return lines


def _delimited(lines: list[str], named: Sequence[str], path: Path) -> tuple[pd.DataFrame, str]:
    lines = [line for line in lines if line.strip()]
    hint = formats.EXCEL_HINT.match(lines[0] + "\n") if lines else None
    marks, lines = (hint[1], lines[1:]) if hint else (_DELIMITERS, lines)
    csv.field_size_limit(max(csv.field_size_limit(), formats.LONGEST_CELL))
    top = [[_cells(line, mark) for mark in marks] for line in lines[:_TITLE_LINES]]
    start = _header_position(top, named, path)
    header = _likeliest(top[start], named)
    delimiter = marks[top[start].index(header)] if len(header) > 1 else ","
    rows = list(_rows(lines[start + 1 :], delimiter, len(header), path))
    return _records(header, rows, path), delimiter


def _likeliest(ways: list[list[str]], named: Collection[str]) -> list[str]:
    """Of the ways to split a line. Names may hold commas, as in `weight, kg;height, m`."""
    ways = [cells for cells in ways if _holds(cells, named)] or ways
    return next((cells for cells in ways if len(cells) > 1), ways[0])


def _holds(cells: list[str], named: Collection[str]) -> bool:
    names = (column_name(cell) or f"column {number}" for number, cell in enumerate(cells, 1))
    return set(map(column_key, named)) <= set(map(column_key, names))


def _header_position(top: list[list[list[str]]], named: Collection[str], path: Path) -> int:
    """The first line, or one with the declared columns below titles that fill one cell each.

    The search goes no further, or a name that is declared like a row's cell would find that row.
    `top` has, for each of the first lines, the ways to split it into cells.
    """
    headers = [_likeliest(ways, named) for ways in top]
    widths = (sum(bool(cell.strip()) for cell in cells) for cells in headers)
    last = next((number for number, width in enumerate(widths) if width > 1), 0)
    headers = headers[: last + 1]
    start = next((number for number, cells in enumerate(headers) if _holds(cells, named)), 0)
    declared = set(map(column_key, named))
    names = [cell.strip() for cell in (headers[start] if top else []) if cell.strip()]
    others = [name for name in names if column_key(name) not in declared]
    numbered = [name for name in others if is_number(name)]
    is_data = any(is_date(name) or is_personal(name) for name in others)
    is_data |= bool(numbered) and not is_series([(name, set()) for name in numbered])
    if is_data or (others and len(names) == 1) or not names or not "".join(names).isprintable():
        raise FedgenError(
            f"The first line of {path} does not look like column names. Under privacy=dp no other "
            f"line is searched for them, except below a title if data.columns lists some. Save it "
            f"as {FORMATS} with the names first."
        )
    return start


def _rows(lines: list[str], delimiter: str, width: int, path: Path) -> Iterator[list[str]]:
    """A line that is a row by itself is always one, so a stray quote swallows nothing."""

    def as_row(text: str) -> list[str] | None:
        cells = _cells(text, delimiter)
        return cells[:width] if len(cells) >= width and not "".join(cells[width:]).strip() else None

    alone, position, left_out = list(map(as_row, lines)), 0, 0
    while position < len(lines):
        row, end = alone[position], position + 1
        last = min(len(lines), position + _LINES_OF_A_ROW) if '"' in lines[position] else end
        while row is None and end < last and alone[end] is None:
            end += 1
            text = "\n".join(lines[position:end])
            row = as_row(text) if _is_one_record(text, delimiter) else None
        if row is None:
            position, left_out = position + 1, left_out + 1
        else:
            position = end
            yield row
    if left_out:
        log.warning("%s: left out %d lines that do not have %d cells.", path, left_out, width)


def _cells(text: str, delimiter: str) -> list[str]:
    """No cells if a quote is left open."""
    if '"' not in text:
        return text.split(delimiter)
    with suppress(csv.Error):
        # An open quote swallows the second line.
        first, *rest = csv.reader([text, "end"], delimiter=delimiter, skipinitialspace=True)
        return first if rest else []
    return []


def _is_one_record(text: str, delimiter: str) -> bool:
    """Whether all its line breaks are in quotes that close at the end of a cell."""
    with suppress(csv.Error):
        return bool(next(csv.reader([text], delimiter=delimiter, strict=True)))
    return False


def _records(header: list[str], rows: list[list[str]], path: Path) -> pd.DataFrame:
    """Without repeats of the header, and without totals, which every row would move."""
    filled = [cells for cells in rows if "".join(cells).strip() and cells != header]
    records = [cells for cells in filled if not says_it_is_summary(cells)]
    if left_out := len(filled) - len(records):
        log.warning(
            "%s: left out %d rows that hold only numbers and a label such as Total. "
            "If that word is a category, spell it another way.",
            *(path, left_out),
        )
    return pd.DataFrame(records, columns=header, dtype=object)


def _json_lines(content: bytes, named: Sequence[str], path: Path) -> pd.DataFrame:
    if not named:
        raise FedgenError(
            f"{path} has no header. Under privacy=dp, list the columns to use in data.columns."
        )
    rows = []
    for line in content.splitlines():
        with suppress(ValueError, AttributeError, RecursionError):
            by_key = {column_key(name): value for name, value in json.loads(line).items()}
            rows.append([by_key.get(column_key(name)) for name in named])
    return pd.DataFrame(rows, columns=list(named), dtype=object)
