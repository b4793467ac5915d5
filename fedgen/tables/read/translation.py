"""A file's cells under the names, codes and units that the site's dictionary gives them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.kinds import DROP, NUMBER, Kind
from fedgen.tables.read.dictionary import Dictionary, Entry
from fedgen.tables.read.expressions import evaluate
from fedgen.tables.read.parsing import Cells
from fedgen.tables.read.specs import ColumnSpec
from fedgen.text.cells import as_text, from_values, text_cells
from fedgen.text.headers import column_key, find_column
from fedgen.text.numbers import as_numbers
from fedgen.text.spellings import canonical

# Reads a column of the cells as a kind, or without one as whatever it holds.
ReadColumn = Callable[[Cells, str, Kind | None], pd.Series]
# A formula's result keeps so many digits, or 0.1 * 3 would lie on no grid.
_DIGITS = 12


def translated(cells: Cells, dictionary: Dictionary, read: ReadColumn) -> Cells:
    """A column that an entry is made from goes no further, unless it is listed itself.

    Columns that may not be used stay with the kind `drop`, since they may tell who a person is.
    """
    headers = {column_key(name): name for name in cells.frame}
    frame, specs = cells.frame.copy(), dict(cells.specs)
    listed = set(map(column_key, dictionary.columns))
    unused = set(headers) - listed if dictionary.unlisted == "drop" else set()
    for name, entry in dictionary.columns.items():
        where = f"The dictionary does not fit: {cells.origin}"
        sources = [
            find_column(source, cells.frame, where) for source in entry.sources(name, headers)
        ]
        unused |= set(map(column_key, sources)) - listed
        header = headers.get(column_key(name), name)
        if header not in frame and sources:
            frame.insert(list(frame).index(sources[0]), header, np.nan)
        made = _made(cells, name, entry, sources, read)
        frame[header] = _within_limits(replace(cells, frame=made.to_frame(header)), entry, read)
    for key in unused:
        specs[key] = ColumnSpec(kind=DROP)
    return replace(cells, frame=frame, specs=specs)


def _made(cells: Cells, name: str, entry: Entry, sources: list[str], read: ReadColumn) -> pd.Series:
    if entry.absent:
        return pd.Series(np.full(len(cells.frame), np.nan))
    if list(map(column_key, sources)) == [column_key(entry.source or name)]:
        column = cells.frame[sources[0]]
    else:
        column = _computed(cells, name, entry.source or name, read)
    return _decoded(column, entry.codes) if entry.codes else column


def _computed(cells: Cells, name: str, formula: str, read: ReadColumn) -> pd.Series:
    def numbers(source: str) -> np.ndarray:
        # What is declared under this name is about the result.
        undeclared = replace(cells, specs={}) if column_key(source) == column_key(name) else cells
        return as_numbers(read(undeclared, find_column(source, cells.frame, cells.origin), None))

    try:
        result = np.broadcast_to(evaluate(formula, numbers), len(cells.frame))
    except ValueError as error:
        raise FedgenError(
            f"The dictionary of {cells.origin} cannot compute {name!r} from {formula!r}: {error}."
        ) from None
    distinct, places = np.unique(result, return_inverse=True)
    return pd.Series(np.array([float(f"{number:.{_DIGITS}g}") for number in distinct])[places])


def _decoded(column: pd.Series, codes: dict[str, str | None]) -> pd.Series:
    """A value that is not among the codes stays as it is."""
    text = as_text(column)
    meanings = {canonical(code): meaning or "" for code, meaning in codes.items()}
    texts = [meanings.get(canonical(value), value) for value in text.cat.categories]
    return text_cells(text.cat.codes.to_numpy(), texts)


def _within_limits(cells: Cells, entry: Entry, read: ReadColumn) -> pd.Series:
    """The other sites never see an entry, so its `values` and bounds act on the one column here."""
    ((name, column),) = cells.frame.items()
    if entry.values is not None:
        text, allowed = as_text(column), set(map(canonical, entry.values))
        others = {value: None for value in text.cat.categories if canonical(value) not in allowed}
        if others:
            log.warning(
                "Column %r of %s: %d cells are not among the dictionary's values, and count as "
                "missing.",
                *(name, cells.origin, text.isin(list(others)).sum()),
            )
        return _decoded(column, dict(others))
    if entry.absent or (entry.min is None and entry.max is None):
        return column
    values = read(
        cells, str(name), entry.read_as if entry.kind and entry.kind.is_ordered else NUMBER
    )
    bounds = [entry.min, entry.max]
    if values.dtype.kind == "m":
        bounds = [None if bound is None else pd.Timedelta(seconds=bound) for bound in bounds]
    return from_values(values.clip(*bounds))
