"""The rows of a delimited text file or a workbook, as text."""

import csv
import io
import itertools
import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import clevercsv
from bs4 import UnicodeDammit

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.read.files import FORMATS, check_workbook_size, format_of
from fedgen.tables.read.header import Row
from fedgen.text.cells import spelled
from fedgen.text.headers import check_width, column_key

# In this order, after a byte-order mark. Statistical detectors misread tables, which hold few
# words, and could read one category differently at two sites.
_ENCODINGS = ["utf-8", "windows-1252"]
_BINARY = re.compile(r"[\x01-\x08\x0e-\x19]")
_DELIMITERS = [",", ";", "\t", "|"]
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 60, 30_000
_LONG_RUN = re.compile(r'([^,;\t|"\r\n]{40})[^,;\t|"\r\n]+')
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMATTED_ROWS = 1000
LONGEST_CELL = 2**24
EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]')


def text_rows(content: bytes, path: Path) -> tuple[Iterator[Row], str]:
    """The rows, and the delimiter."""
    decoded = UnicodeDammit(content or b" ", user_encodings=_ENCODINGS)
    text = (decoded.unicode_markup or "").replace("\0", "")  # Fixed-width exports pad with these.
    if len(_BINARY.findall(text[:1000])) > 10:
        raise FedgenError(f"{path} is not text. Save it as {FORMATS}.")
    if decoded.original_encoding == "windows-1252":
        log.warning(
            "%s is not UTF-8, so it is read as Western European (Windows-1252). "
            "If its text is in another alphabet, save it as UTF-8.",
            path,
        )
    if hint := EXCEL_HINT.match(text):
        delimiter, text = hint[1], text[hint.end() - 1 :]
    else:
        delimiter = _sniff(text) or ("\t" if format_of(path) == ".tsv" else ",")
    return _split(text.rstrip("\x1a"), delimiter, path), delimiter


def _sniff(text: str) -> str | None:
    # The sniffer's time grows with the square of a cell's length.
    head = io.StringIO(_LONG_RUN.sub(r"\1", text[:_SNIFFED_CHARACTERS]), newline=None)
    if not (lines := list(itertools.islice(filter(str.strip, head), _SNIFFED_LINES))):
        return None
    # Under `weight, kg;height, m`, decimal commas split the lines evenly too.
    counts = {mark: {line.count(mark) for line in lines} for mark in ";\t"}
    even = [mark for mark, seen in counts.items() if len(seen) == 1 and seen != {0}]
    candidates = even if even and '"' not in lines[0] else _DELIMITERS
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=candidates)
    return (dialect and dialect.delimiter) or next(iter(even), None)


def _split(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    # A strict reader would also refuse a space after a closing quote. So a last line of our own
    # shows whether a quote was left open: it is then swallowed.
    lines = itertools.chain(io.StringIO(text, newline=None), ["\0"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line, width = 1, 0
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            if reader.line_num > line:
                yield from _several_lines(Row(line, cells), width, delimiter, path)
            else:
                yield Row(line, cells)
                width = len(cells) or width
            line = reader.line_num + 1
    except csv.Error:
        pass
    raise FedgenError(f'{path}, line {line}: a quote (") is opened and never closed.')


def _several_lines(row: Row, width: int, delimiter: str, path: Path) -> list[Row]:
    """A cell with line breaks, or whole rows between two stray quotes."""
    parts = [text.split(delimiter) for text in delimiter.join(row.cells).split("\n") if text]
    if width < 2 or len(parts) < 2 or any(len(cells) != width for cells in parts):
        return [row]
    # Prose may have as many commas in each line, but hardly as many tabs.
    are_rows = delimiter == "\t"
    log.warning(
        '%s: a quote (") in line %d encloses %d lines that look like rows. They are read as %s.',
        *(path, row.line, len(parts), "rows" if are_rows else "one row; remove it if it is stray"),
    )
    return [Row(*part) for part in enumerate(parts, row.line)] if are_rows else [row]


def sheet_rows(content: bytes, path: Path, *, only_sheet: bool = False) -> list[Row]:
    """Of the visible sheet with the most cells. A formula gives the value that was saved."""
    import openpyxl

    check_workbook_size(content, path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        read = {s.title: _rows_of(s) for s in book.worksheets if s.sheet_state == "visible"}
    sheets = {title: rows for title, (rows, _) in read.items()}
    sizes = {title: sum(len(row.cells) for row in rows) for title, rows in sheets.items() if rows}
    if not sizes:
        return []
    title = max(sizes, key=sizes.__getitem__)
    if len(sizes) > 1 and only_sheet:
        raise FedgenError(f"{path} has {len(sizes)} sheets. Hide all but the one to read.")
    if len(sizes) > 1:
        log.warning("%s has %d sheets. Reading only the largest, %r.", path, len(sizes), title)
    if percents := read[title][1]:
        log.warning(
            "%s shows percentages in column %s. They are read as stored, so 15%% is 0.15, "
            "while in a text file it is 15.",
            *(path, ", ".join(map(openpyxl.utils.get_column_letter, sorted(percents)))),
        )
    width = max(len(row.cells) for row in sheets[title])
    if not only_sheet:
        check_width(width, str(path))
    for row in sheets[title]:
        row.cells.extend([""] * (width - len(row.cells)))
    return _with_blank_rows(sheets[title]) if width == 1 and not only_sheet else sheets[title]


def _with_blank_rows(rows: list[Row]) -> list[Row]:
    """A sheet does not store them, and in its only column they are empty cells."""
    by_line = {row.line: row for row in rows}
    return [by_line.get(line, Row(line, [])) for line in range(rows[0].line, rows[-1].line + 1)]


def _rows_of(sheet: Any) -> tuple[list[Row], set[int]]:
    """With the columns that show a number as a hundred times what it is."""
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows, percents = [], set[int]()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_cell_text(cell) for cell in cells]
        percents.update(
            cell.column
            for cell in cells
            if type(cell.value) is float and cell.number_format.endswith("0%")
        )
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            rows.append(Row(number, texts))
    _fill_merged_cells(sheet, rows)
    return rows, percents


def _fill_merged_cells(sheet: Any, rows: list[Row]) -> None:
    """A cell that is merged downwards is each of those rows'. One across is a title."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # A sheet that is read row by row does not list them.
        merged = _MERGED.findall(source.read())
    lines = [row.line for row in rows]
    for reference in merged:
        column, first, _, last = range_boundaries(reference.decode())
        block = rows[bisect_left(lines, first) : bisect_right(lines, last)]
        if not block or block[0].line != first or len(block[0].cells) < column:
            continue
        for row in block[1:]:
            row.cells.extend([""] * (column - len(row.cells)))
            row.cells[column - 1] = block[0].cells[column - 1]


def _cell_text(cell: Any) -> str:
    value = cell.value
    # A postcode is often the number 501, shown as 00501.
    if type(value) is int and len(cell.number_format) > 1 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    # Excel shows 15 digits, and hides the rounding errors beyond them.
    return spelled(float(f"{value:.15g}") if isinstance(value, float) else value)


def number_formats(content: bytes) -> dict[str, str]:
    """How a workbook shows the numbers and dates below a name, by that name's `column_key`."""
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    formats: dict[str, str] = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()
        names = defaultdict[int, list[str]](list)
        for cell in itertools.chain.from_iterable(sheet.iter_rows(max_row=_FORMATTED_ROWS)):
            if isinstance(cell.value, str):
                names[cell.column].append(column_key(cell.value))
            elif cell.value is not None:
                formats = dict.fromkeys(names.pop(cell.column, ()), cell.number_format) | formats
    return formats
