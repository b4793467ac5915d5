"""A file, a folder of files or a DataFrame, to a `Table`."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fedgen.config.database_files import is_database
from fedgen.config.urls import as_path, shown
from fedgen.errors import FedgenError
from fedgen.tables.kinds import DROP, NUMBER, Kind
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.read.files import WORKBOOK, content_of, format_of, table_files
from fedgen.tables.read.guessing import guess
from fedgen.tables.read.keys import with_keys
from fedgen.tables.read.layout import find_table
from fedgen.tables.read.parsing import Cells
from fedgen.tables.read.specs import ColumnSpec
from fedgen.tables.read.table import Table, stack
from fedgen.tables.read.translation import translated
from fedgen.tables.read.typed_files import READERS
from fedgen.text import dtype_names
from fedgen.text.cells import from_values, unescaped
from fedgen.text.headers import check_width, column_key, find_column, tidy
from fedgen.text.identifiers import may_be_codes
from fedgen.text.spellings import own_spellings

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]
Specs = Mapping[str, ColumnSpec]

_UNNAMED = re.compile(r"(Unnamed: \d+)?")


def read_table(
    source: Source,
    columns: Mapping[str, Any] | None = None,
    kinds: Mapping[str, Kind] | None = None,
    *,
    label: str = "the DataFrame",
    dictionary: Dictionary | None = None,
    related_name: str | None = None,
    is_lenient: bool = False,
) -> Table:
    """`columns` is `data.columns`. With `kinds` nothing is guessed, as in `Table.as_kinds`.

    Messages call a file by its path, and a DataFrame by `label`. With a `related_name`, `columns`
    and the `dictionary` may list those of other tables too.
    """
    dictionary = dictionary or Dictionary()
    specs = dictionary.specs_over(columns)
    if isinstance(source, pd.DataFrame):
        cells, dtypes = _frame_cells(source, label, specs)
    elif not isinstance(source, str | os.PathLike):
        raise FedgenError(f"A table is a path or a DataFrame, not a {type(source).__name__}.")
    elif (path := as_path(source)).is_dir():
        read = partial(read_table, columns=columns, kinds=kinds, is_lenient=is_lenient)
        return stack([read(file, dictionary=dictionary) for file in table_files(path)], str(path))
    else:
        cells, dtypes = _file_cells(path, specs)
    if related_name is not None:
        dictionary = dictionary.for_table(related_name, cells.frame)
        cells = replace(cells, specs=dictionary.specs_over(columns))
    cells = replace(cells, is_lenient=is_lenient)
    if cells.frame.empty:
        raise FedgenError(f"{cells.origin} has no rows of data.")
    if dictionary.columns or dictionary.unlisted == "drop":
        cells = translated(cells, dictionary, _read_column)
        dtypes = {name: dtype for name, dtype in dtypes.items() if not dictionary.changes(name)}
    if kinds is not None:
        unread = Table(cells.frame, dict.fromkeys(cells.frame, DROP), dtypes, cells=cells)
        return unread.as_kinds({name: Kind.named(kind) for name, kind in kinds.items()})
    for name in columns or {}:
        if not specs[column_key(name)].is_dropped and related_name is None:
            find_column(name, cells.frame, f"data.columns does not fit: {cells.origin}")
    guesses = {name: guess(cells, name, dtypes.get(name)) for name in cells.frame}
    frame = pd.DataFrame({name: values for name, (_, values) in guesses.items()})
    found = {name: kind for name, (kind, _) in guesses.items()}
    table = Table(frame, found, dtypes, cells=cells, absent=dictionary.absent)
    for name, kind in found.items():
        key = column_key(name)
        if kind.is_numeric:
            table.units[key] = cells.unit(name)
        if kind.is_category:
            table.spellings[key] = own_spellings(cells.texts(name))
        if form := kind.form_of(cells.column(name, dtypes.get(name))):
            table.forms[key] = form
        if (marks := cells.marks(name, kind)) is not None:
            table.marks[key] = marks
    return with_keys(table)


def _read_column(cells: Cells, name: str, kind: Kind | None) -> pd.Series:
    if kind is not None:
        return cells.read(name, kind)
    undeclared = replace(cells, specs={}) if cells.spec(name).is_dropped else cells
    kind, values = guess(undeclared, name, None)
    return values if kind.is_ordered else cells.read(name, NUMBER)


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FedgenError(f"There is no file {path}.")
    try:
        yield
    except (FedgenError, MemoryError):
        raise
    except Exception as error:  # A damaged file raises whatever the zip, XML or Arrow code meets.
        raise FedgenError(f"Cannot read {path} as a {path.suffix} file: {error}") from None


def column_name(header: str) -> str | None:
    name = " ".join(unescaped(tidy(header)).split("\n"))
    return None if _UNNAMED.fullmatch(name) else name


def identifier_columns(path: Path, keys: Container[str]) -> Iterator[str]:
    """Of the columns with these keys, those that are surely identifiers."""
    for file in table_files(path) if path.is_dir() else [path]:
        cells, dtypes = _file_cells(file, {})
        for name in (name for name in cells.frame if column_key(name) in keys):
            with suppress(FedgenError):  # Such as dates that need a declared format.
                kind, values = guess(cells, name, dtypes.get(name))
                if kind.is_identifier and not may_be_codes(name, values.dropna()):
                    yield name


def holds_related_tables(folder: Path) -> bool:
    """The parts of one table share most of their columns, even if one has a misspelled header."""
    if len(files := table_files(folder)) < 2:
        return False
    headers = [set(map(column_key, _file_cells(file, {})[0].frame)) for file in files]
    return 2 * len(set.intersection(*headers)) < len(set.union(*headers))


def _file_cells(path: Path, specs: Specs) -> tuple[Cells, dict[str, str]]:
    from fedgen.tables.read import formats  # Its libraries would slow the start of sampling.

    if is_database(path):
        from fedgen.databases.reading import only_table

        return _frame_cells(only_table(path), shown(path), specs)
    with reading_errors(path):
        suffix, origin = format_of(path), str(path)
        if suffix in READERS:
            return _frame_cells(READERS[suffix](content_of(path), origin), origin, specs)
        if suffix in WORKBOOK:
            rows, delimiter = iter(formats.sheet_rows(content_of(path), path)), ","
        else:
            rows, delimiter = formats.text_rows(content_of(path), path)
    header, columns, lines = find_table(rows, origin)
    frame = pd.DataFrame({name: columns[i] for i, name in _names(header, columns, origin).items()})
    return Cells(frame, origin, specs, lines, delimiter), {}


def _frame_cells(frame: pd.DataFrame, origin: str, specs: Specs) -> tuple[Cells, dict[str, str]]:
    check_width(frame.shape[1], origin)
    if frame.columns.nlevels > 1:
        raise FedgenError(f"{origin} has several levels of column names. Flatten them to one.")
    header = [str(name) for name in frame.columns]
    columns = [
        _frame_column(frame.iloc[:, position], specs.get(column_key(name), ColumnSpec()))
        for position, name in enumerate(header)
    ]
    names = _names(header, columns, origin)
    dtypes, orders = {}, {}
    for position, name in names.items():
        values = frame.iloc[:, position]
        given = frame.attrs.get(dtype_names.ATTRIBUTE, {}).get(header[position], {})
        dtypes[name] = given.get("dtype") or dtype_names.dtype_name(values)
        orders[column_key(name)] = given.get("levels") or dtype_names.category_levels(values)
    columns_by_name = pd.DataFrame({name: columns[i] for i, name in names.items()})
    return Cells(columns_by_name, origin, specs, orders=orders), dtypes


def _frame_column(values: pd.Series, spec: ColumnSpec) -> pd.Series:
    try:
        return from_values(values)
    except FedgenError:
        if not spec.is_dropped:
            raise
        return pd.Series(np.full(len(values), np.nan))


def _names(header: Sequence[str], columns: Sequence[pd.Series], origin: str) -> dict[int, str]:
    """By position. A column without a header is left out if it is empty or numbers the rows."""
    names: dict[int, str] = {}
    keys = set()
    for position, (text, cells) in enumerate(zip(header, columns, strict=True)):
        if (name := column_name(text)) is None:
            if not cells.count() or (position == 0 and cells.is_unique and len(header) > 1):
                continue
            name = f"column {position + 1}"
        if column_key(name) in keys:
            raise FedgenError(f"{origin} has two columns named {name!r}. Rename one.")
        keys.add(column_key(name))
        names[position] = name
    return names
