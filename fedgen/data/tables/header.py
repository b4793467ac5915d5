"""Which row of a grid names the columns."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedgen.data.tables.cells import means_missing
from fedgen.data.tables.dates import is_date
from fedgen.data.tables.numbers import is_number
from fedgen.errors import FedgenError


class Row(NamedTuple):
    line: int
    cells: list[str]


def header_position(top: Sequence[Row]) -> int:
    """The first row that spans the table. A title or a note is narrower."""
    extents = Counter(extent(row.cells) for row in top[len(top) // 2 :])
    usual = max(extents, key=lambda value: (extents[value], value))
    width = max(filled_count(row.cells) for row in top if extent(row.cells) <= usual)
    for position, (_, cells) in enumerate(top):
        count = filled_count(cells)
        is_label = count < width and count <= 2 and extent(cells) < usual
        is_comment = cells[0].startswith("# ") and len(cells) != len(top[-1].cells)
        is_short = count < 0.75 * width and len(cells) < usual
        if 2 * count >= width and not (is_label or is_comment or is_short):
            return position
    return 0


def check_is_header(header: Row, body: Sequence[Row], origin: str) -> None:
    """Headers leave the site, so a row of data must never be taken for them."""
    others = [row.cells for row in body if row.cells != header.cells]
    below = [
        {cell.strip() for cell in cells} - {""}
        for cells in itertools.zip_longest(*others, fillvalue="")
    ]
    names = [cell.strip() for cell in header.cells]
    named = [(name, cells) for name, cells in zip(names, below, strict=False) if name]
    # Over each column of numbers or dates: its name, and whether that is one of them too.
    typed = [
        (name, fits(name))
        for name, cells in named
        for fits in (is_number, is_date)
        if not means_missing(name) and 2 * sum(map(fits, cells)) > len(cells)
    ]
    if typed and _is_series([name for name, _ in typed]):
        return
    recurring = sum(name in cells for name, cells in named)
    if (typed and all(fits for _, fits in typed)) or 2 * recurring > len(named):
        raise FedgenError(
            f"{origin} seems to have no header: line {header.line} looks like data. "
            "Put a line of column names above it."
        )


def filled_count(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _is_series(names: list[str]) -> bool:
    """Years, wavelengths or pandas' 0, 1, 2 are numbers, and yet headers."""
    if not all(re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", name) for name in names):
        return False
    steps = np.diff([float(name) for name in names])
    are_years = all(re.fullmatch(r"(19|20)\d\d", name) for name in names)
    is_count = len(names) > 1 and (steps == 1).all() and (len(names) > 2 or names[0] == "0")
    return are_years or bool(is_count or (len(names) > 6 and (steps > 0).all()))
