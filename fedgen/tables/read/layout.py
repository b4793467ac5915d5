"""Finds the table in a grid of text: below its title, above its footer, without blank rows."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.read.header import Row, check_is_header, extent, filled_count, header_position
from fedgen.tables.read.summary_rows import summary_rows
from fedgen.text.cells import text_cells
from fedgen.text.dates import is_date
from fedgen.text.headers import check_width
from fedgen.text.numbers import is_number

_SAMPLE = 200
_CHUNK = 250
_MAX_FOOTER = 10
# With so many rows, of which at most this share has a value of its own, a column holds categories.
_ROWS_TO_COMPARE, _LONE_SHARE = 10, 0.02
# How seldom a first row of data may be taken for a second row of the header.
_CHANCE = 0.005


class FoundTable(NamedTuple):
    header: list[str]
    columns: list[pd.Series]
    lines: np.ndarray


def find_table(rows: Iterable[Row], origin: str) -> FoundTable:
    blank_lines: list[int] = []
    filled = _filled(rows, blank_lines)
    top = list(itertools.islice(filled, _SAMPLE))
    if not top:
        raise FedgenError(f"{origin} is empty.")
    start = header_position(top)
    header, body = top[start].cells, top[start + 1 :]
    check_width(extent(header), origin)
    check_is_header(top[start], body, origin)
    # Sheets do not store trailing blanks, so a column without a header shows only further down.
    header = header[: max(extent(row.cells) for row in top[start:])]
    data = (row for row in itertools.chain(body, filled) if row.cells[: len(header)] != header)
    table = _gather(header, _without_footer(data, header, origin), origin)
    if not len(table.lines):
        return table
    _check_one_header_row(table, origin)
    table = _without_summaries(table, origin)
    if len(header) == 1:
        return _with_empty_cells(table, [line for line in blank_lines if line > top[start].line])
    return table


def _filled(rows: Iterable[Row], blank_lines: list[int]) -> Iterator[Row]:
    """Notes the lines of the other rows, but not of those that merely end a file."""
    waiting = []
    for row in rows:
        is_filled = bool("".join(row.cells).strip())
        if not is_filled:
            waiting.append(row.line)
        if row.cells:
            blank_lines += waiting
            waiting = []
        if is_filled:
            yield row


def _with_empty_cells(table: FoundTable, blank_lines: list[int]) -> FoundTable:
    """In a table of one column a blank line is an empty cell, unless the file is double-spaced."""
    if len(table.lines) > 2 and (np.diff(table.lines) == 2).all():
        return table
    lines = np.r_[table.lines, blank_lines].astype(np.int64)
    order = np.argsort(lines)
    column = table.columns[0].reindex(order).reset_index(drop=True)
    return FoundTable(table.header, [column], lines[order])


def _check_one_header_row(table: FoundTable, origin: str) -> None:
    """Over numbers, a second row of names is a cell that cannot be read. Over categories, not."""
    if len(table.lines) < _ROWS_TO_COMPARE:
        return
    firsts = [column[0] for column in table.columns if pd.notna(column[0])]
    if any(is_number(text) or is_date(text) for text in firsts):
        return
    chances = []
    for column in table.columns:
        codes = column.cat.codes.to_numpy(np.intp) + 1
        rows = np.bincount(codes)
        lone_rows = (rows == 1).sum()
        is_usual_gap = codes[0] == 0 and rows[0] > 1
        if lone_rows <= 1 + _LONE_SHARE * len(codes) and not is_usual_gap:
            chances.append(lone_rows / len(codes) if rows[codes[0]] == 1 else 1)
    if 2 * chances.count(1) <= len(chances) and np.prod(chances) < _CHANCE:
        raise FedgenError(
            f"{origin}, line {table.lines[0]}: its cells are in no other row, so it seems to be a "
            "second row of the header. Give each column one name, in one row."
        )


def _without_summaries(table: FoundTable, origin: str) -> FoundTable:
    is_summary = summary_rows(table.columns)
    if not is_summary.any():
        return table
    log.warning(
        "%s: left out %d rows that sum up other rows. The first is in line %d.",
        *(origin, is_summary.sum(), table.lines[is_summary][0]),
    )
    kept = (column[~is_summary].reset_index(drop=True) for column in table.columns)
    columns = [column.cat.remove_unused_categories() for column in kept]
    return FoundTable(table.header, columns, table.lines[~is_summary])


def _without_footer(rows: Iterator[Row], header: list[str], origin: str) -> Iterator[Row]:
    tail = list(itertools.islice(rows, _MAX_FOOTER + 1))
    for row in rows:
        yield tail.pop(0)
        tail.append(row)
    end = len(tail)
    for position in reversed(range(1, len(tail))):
        line, cells = tail[position]
        if filled_count(cells) > 2 or filled_count(cells) >= filled_count(header):
            break
        if line > tail[position - 1].line + 1 or _is_note(cells, tail[0].cells):
            end = position
    if end < len(tail):
        log.warning("%s: left out the notes from line %d on.", origin, tail[end].line)
    yield from tail[:end]


def _is_note(cells: list[str], record: list[str]) -> bool:
    """A line without separators, or one cell of prose where a record has a word or a number."""
    is_prose = " " in cells[0].strip() and " " not in record[0].strip()
    return filled_count(cells) == 1 and (len(cells) == 1 < len(record) or is_prose)


def _gather(header: list[str], rows: Iterator[Row], origin: str) -> FoundTable:
    width, lines, short = len(header), array("q"), []
    codes = [array("i") for _ in header]
    seen = [defaultdict[str, int](itertools.count().__next__) for _ in header]
    while chunk := list(itertools.islice(rows, _CHUNK)):
        for line, cells in chunk:
            if len(cells) > width and extent(cells) > width:
                raise FedgenError(
                    f"{origin}, line {line}: {extent(cells)} cells under a header of {width}. "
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
    return FoundTable(header, columns, np.asarray(lines))
