"""Which row of a grid names the columns."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedgen.errors import FedgenError
from fedgen.text.cells import means_missing
from fedgen.text.dates import is_date
from fedgen.text.identifiers import is_personal
from fedgen.text.numbers import is_number

_YEAR = re.compile(r"(19|20)\d\d")


class Row(NamedTuple):
    line: int
    cells: list[str]


def header_position(top: Sequence[Row]) -> int:
    """The first row that spans the table. A title or a note is narrower, or is a form."""
    extents = Counter(extent(row.cells) for row in top[len(top) // 2 :])
    usual = max(extents, key=lambda value: (extents[value], value))
    width = max(filled_count(row.cells) for row in top if extent(row.cells) <= usual)
    for position, (_, cells) in enumerate(top):
        count = filled_count(cells)
        is_label = count < width and count <= 2 and extent(cells) < usual
        is_comment = cells[0].startswith("# ") and len(cells) != len(top[-1].cells)
        is_short = count < 0.75 * width and len(cells) < usual
        if 2 * count >= width and not (is_label or is_comment or is_short or _is_form(cells)):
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
    if _is_record(named):
        raise FedgenError(
            f"{origin} seems to have no header, or one of several rows: line {header.line} looks "
            "like data. Put one line of column names above the data."
        )


def filled_count(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _is_form(cells: list[str]) -> bool:
    """Labels and their values in turn, as in `Patient:,Anna Smith,MRN:,A88`."""
    labels = [cell.strip().endswith(":") for cell in cells if cell.strip()]
    return len(labels) > 2 and all(labels[::2]) and not any(labels[1::2])


def _is_record(named: list[tuple[str, set[str]]]) -> bool:
    """Whether the names are like the cells below them."""
    for fits in (is_date, is_personal):
        if any(fits(name) and _mostly(fits, cells) for name, cells in named):
            return True
    typed = [
        (name, cells)
        for name, cells in named
        if not means_missing(name) and (_mostly(is_number, cells) or _mostly(is_date, cells))
    ]
    numbers = sum(is_number(name) and _mostly(is_number, cells) for name, cells in typed)
    # A column that holds nothing but its name is a form's tick box.
    words = sum(name in cells and len(cells) > 1 for name, cells in named if not is_number(name))
    if typed and is_series(typed):
        return 2 * words >= len(named)
    return (
        0 < numbers == len(typed)
        or 2 * sum(name in cells for name, cells in named) > len(named)
        or (words > 0 and words + numbers >= max(2, len(named) / 2))
    )


def _mostly(fits: Callable[[str], object], cells: set[str]) -> bool:
    return 2 * sum(1 for cell in cells if fits(cell)) > len(cells)


def is_series(typed: list[tuple[str, set[str]]]) -> bool:
    """Years, wavelengths or pandas' 0, 1, 2 are numbers, and yet headers."""
    names = [name for name, _ in typed]
    if not all(re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", name) for name in names):
        return False
    steps = np.diff([float(name) for name in names])
    over_years = all(_mostly(_YEAR.fullmatch, cells) for _, cells in typed)
    are_years = all(map(_YEAR.fullmatch, names)) and not over_years
    is_count = len(names) > 1 and (steps == 1).all() and (len(names) > 2 or names[0] == "0")
    return are_years or bool(is_count or (len(names) > 6 and (steps > 0).all()))
