"""Finds the table in a grid of text: below its title, above its footer, without blank rows."""

import itertools
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.data.tables.cells import text_cells
from fedgen.data.tables.columns import MAX_COLUMNS
from fedgen.data.tables.dates import is_date
from fedgen.data.tables.numbers import is_number
from fedgen.errors import FedgenError
from fedgen.progress import log

_SAMPLE = 200
_CHUNK = 2_000
_MAX_FOOTER = 10
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt\w*|totaal|totale)\b:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    header: list[str]
    columns: list[pd.Series]
    lines: np.ndarray


def find_table(rows: Iterable[Row], origin: str) -> Grid:
    filled = (row for row in rows if "".join(row.cells).strip())
    top = list(itertools.islice(filled, _SAMPLE))
    if not top:
        raise FedgenError(f"{origin} is empty.")
    start = _header_position(top)
    header, body = top[start].cells, top[start + 1 :]
    check_width(_extent(header), origin)
    _check_is_header(top[start], body, origin)
    # Sheets do not store trailing blanks, so a column without a header shows only further down.
    header = header[: max(_extent(row.cells) for row in top[start:])]
    data = (row for row in itertools.chain(body, filled) if row.cells[: len(header)] != header)
    return _gather(header, _without_footer(data, header, origin), origin)


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise FedgenError(
            f"{origin} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that you need."
        )


def _header_position(top: Sequence[Row]) -> int:
    """The first row that spans the table. A title or a note is narrower."""
    extents = Counter(_extent(row.cells) for row in top[len(top) // 2 :])
    extent = max(extents, key=lambda value: (extents[value], value))
    counts = [_count(row.cells) for row in top]
    width = max(n for n, row in zip(counts, top, strict=True) if _extent(row.cells) <= extent)
    for position, (row, count) in enumerate(zip(top, counts, strict=True)):
        is_label = count < width and count <= 2 and _extent(row.cells) < extent
        is_comment = row.cells[0].startswith("# ") and len(row.cells) != len(top[-1].cells)
        is_short = count < 0.75 * width and len(row.cells) < extent
        if 2 * count >= width and not (is_label or is_comment or is_short):
            return position
    return 0


def _check_is_header(header: Row, body: Sequence[Row], origin: str) -> None:
    """Headers leave the site, so a row of data must never be taken for them."""
    names = [cell.strip() for cell in header.cells]
    others = [row.cells for row in body if row.cells != header.cells]
    below = [
        {cell.strip() for cell in cells} for cells in itertools.zip_longest(*others, fillvalue="")
    ]
    named = [(name, cells) for name, cells in zip(names, below, strict=False) if name]
    over_values = [n for n, cells in named if 2 * sum(map(_is_value, cells)) > len(cells - {""})]
    # Years, or pandas' 0, 1, 2, are numbers and yet headers.
    steps = np.diff([int(name) for name in over_values if name.isdecimal() and len(name) < 5])
    is_series = len(steps) == len(over_values) - 1 > 0 and len(set(steps)) == 1 and steps[0] > 0
    is_year = len(over_values) == 1 and re.fullmatch(r"(19|20)\d\d", over_values[0])
    all_values = over_values and all(map(_is_value, over_values)) and not (is_series or is_year)
    recurring = sum(name in cells for name, cells in named)
    if all_values or (2 * recurring > len(named) and not is_series):
        raise FedgenError(
            f"{origin} seems to have no header: line {header.line} looks like data. "
            "Put a line of column names above it."
        )


def _without_footer(rows: Iterator[Row], header: list[str], origin: str) -> Iterator[Row]:
    tail = list(itertools.islice(rows, _MAX_FOOTER + 1))
    for row in rows:
        yield tail.pop(0)
        tail.append(row)
    end = len(tail)
    for position in reversed(range(1, len(tail))):
        line, cells = tail[position]
        is_total = _TOTAL.fullmatch(next(cell.strip() for cell in cells if cell.strip()))
        if is_total and not any(set(cells[:1]) == set(row.cells[:1]) for row in tail[:position]):
            end = position
        elif _count(cells) > 2 or _count(cells) >= _count(header):
            break
        elif line > tail[position - 1].line + 1 or _is_note(cells, tail[0].cells):
            end = position
    if end < len(tail):
        log.warning("%s: left out the total or notes from line %d on.", origin, tail[end].line)
    yield from tail[:end]


def _is_note(cells: list[str], record: list[str]) -> bool:
    """A line without separators, or one cell of prose where a record has a word or a number."""
    is_prose = " " in cells[0].strip() and " " not in record[0].strip()
    return _count(cells) == 1 and (len(cells) == 1 < len(record) or is_prose)


def _gather(header: list[str], rows: Iterator[Row], origin: str) -> Grid:
    width, lines, short = len(header), array("q"), []
    codes = [array("i") for _ in header]
    seen = [defaultdict[str, int](itertools.count().__next__) for _ in header]
    while chunk := list(itertools.islice(rows, _CHUNK)):
        for line, cells in chunk:
            if len(cells) > width and _extent(cells) > width:
                raise FedgenError(
                    f"{origin}, line {line}: {_extent(cells)} cells under a header of {width}. "
                    "Name every column, and put quotes around text that holds the separator."
                )
            if len(cells) < width:
                short.append(line)
                cells += [""] * (width - len(cells))
            lines.append(line)
        by_column = zip(*(row.cells for row in chunk), strict=False)
        for column, known, texts in zip(codes, seen, by_column, strict=False):
            column.extend(map(known.__getitem__, texts))
    if short:
        log.warning(
            "%s: %d lines, from line %d on, have fewer cells than the header. "
            "Their last columns count as missing.",
            *(origin, len(short), short[0]),
        )
    columns = [text_cells(np.asarray(c), list(known)) for c, known in zip(codes, seen, strict=True)]
    return Grid(header, columns, np.asarray(lines))


def _count(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _extent(cells: list[str]) -> int:
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _is_value(text: str) -> bool:
    return is_number(text) or is_date(text)
