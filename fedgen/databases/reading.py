"""A database's tables as DataFrames, from one read-only transaction."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from fedgen.databases.catalog import definitions_in, table_names
from fedgen.databases.connection import Database, quoted_column, quoted_table
from fedgen.databases.definition import Definition, Field
from fedgen.errors import FedgenError
from fedgen.text.numbers import NUMBER_OR_CODE


class Contents(NamedTuple):
    frames: dict[str, pd.DataFrame]
    definitions: dict[str, Definition]


def data_choice(path: Path) -> str:
    """`table` or `tables`: the `data=` that reads this database."""
    with Database.at(path).opened() as connection:
        return "table" if len(filled_tables(connection)) == 1 else "tables"


def filled_tables(connection: sa.Connection) -> list[str]:
    firsts: dict[str, sa.Select[Any]] = {
        name: sa.select(sa.literal_column("1")).select_from(quoted_table(name)).limit(1)
        for name in table_names(connection)
    }
    return [name for name, query in firsts.items() if connection.execute(query).first()]


def read_database(path: Path) -> Contents:
    """The frames are those of the tables that have rows."""
    database = Database.at(path)
    with database.opened() as connection:
        definitions = definitions_in(connection)
        frames = {
            name: _frame(connection, name, definitions[name]) for name in filled_tables(connection)
        }
    if not frames:
        raise FedgenError(f"{database.label} has no table with rows.")
    return Contents(frames, definitions)


def read_as_stored(path: Path) -> Contents:
    """Every table, empty or not. No cell is typed by the others, as a private site needs."""
    with Database.at(path).opened() as connection:
        definitions = definitions_in(connection)
        frames = {
            name: pd.DataFrame(_rows(connection, name, one), columns=list(one.fields), dtype=object)
            for name, one in definitions.items()
        }
    return Contents(frames, definitions)


def only_table(path: Path) -> pd.DataFrame:
    frame, *others = read_database(path).frames.values()
    if others:
        raise FedgenError(f"{Database.at(path).label} holds several tables. Set data=tables.")
    return frame


def _rows(connection: sa.Connection, name: str, definition: Definition) -> Sequence[Any]:
    fields, dialect = definition.fields, connection.dialect.name
    columns = [_selected(column, field, dialect) for column, field in fields.items()]
    # A site must find its rows in one order each time, or its holdout would change.
    order = definition.primary_key or (("ctid",) if dialect == "postgresql" else ())
    table = quoted_table(name, order)
    return connection.execute(sa.select(*columns).select_from(table).order_by(*table.c)).all()


def _frame(connection: sa.Connection, name: str, definition: Definition) -> pd.DataFrame:
    fields, rows = definition.fields, _rows(connection, name, definition)
    # A table that was imported as nothing but text says nothing by its types.
    has_types = not all(field.is_text for field in fields.values())
    cells = zip(fields.items(), zip(*rows, strict=True), strict=True)
    return pd.DataFrame(
        {column: _typed(values, field, has_types) for (column, field), values in cells}
    )


def _selected(name: str, field: Field, dialect: str) -> sa.ColumnElement[Any]:
    # SQLite keeps any value in any column, and a cast would hide which are numbers.
    is_cast = field.is_text and dialect != "sqlite"
    return sa.cast(quoted_column(name), sa.Text).label(None) if is_cast else quoted_column(name)


def _typed(values: Sequence[Any], field: Field, has_types: bool) -> pd.Series:
    """Cells that do not fit their type stay as they are, and are read as a file's would be."""
    cells = pd.Series(values, dtype=object)
    held = pd.api.types.infer_dtype(cells)
    if field.is_text:
        if held != "string" or not has_types:
            return cells.infer_objects()
        texts = pd.Series(cells.dropna().unique()).str
        is_lettered = texts.fullmatch(NUMBER_OR_CODE).all() and texts.contains("[A-Z]").any()
        are_codes = is_lettered or texts.fullmatch(r"\d+").all()
        return cells.astype("category") if are_codes else cells
    with suppress(ValueError, TypeError, OverflowError):
        if field.type == "boolean":
            return cells.astype("boolean")
        if field.is_whole and held in ("integer", "decimal", "empty"):
            return pd.Series(
                [cell if cell is None else int(cell) for cell in values], dtype="Int64"
            )
        if field.is_number and held != "string":
            # Through text, so that a 32-bit 0.1 does not become 0.10000000149.
            numbers = cells.astype("float32").astype(str) if field.type == "real" else cells
            return numbers.astype("float64")
        if field.type in ("timestamp", "timestamptz") and held in ("datetime", "string"):
            return pd.to_datetime(cells, format="ISO8601", utc=field.type == "timestamptz")
    return cells.infer_objects()
