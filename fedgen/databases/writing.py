"""Writes chunks of tables to a database: all of them, or none."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from fedgen.databases.catalog import definitions_in
from fedgen.databases.connection import Database, quoted_table
from fedgen.databases.definition import Definition, Field, ForeignKey
from fedgen.databases.reading import filled_tables
from fedgen.databases.types import sql_type, stored_values
from fedgen.errors import FedgenError
from fedgen.files import atomic_path

_BATCH_ROWS = 20_000


def write_database(
    path: Path,
    definitions: Mapping[str, Definition],
    chunks: Iterable[Mapping[str, pd.DataFrame]],
) -> None:
    """A table that is there already, and empty, keeps its own definition."""
    database = Database.at(path)
    with _transaction(database) as connection:
        present = definitions_in(connection)
        names = {name: _spelled(name, present) for name in definitions}
        if taken := sorted({*names.values()} & {*filled_tables(connection)}):
            raise FedgenError(
                f"The table {taken[0]} of {database.label} holds rows, and samples go only into "
                "new or empty tables. Name another database."
            )
        targets = {
            new: present.get(new) or _renamed_parents(definitions[name], names)
            for name, new in names.items()
        }
        tables = _sorted_tables(targets, database.dialect)
        for table in (table for table in tables if table.name not in present):
            connection.execute(sa.schema.CreateTable(table))
        for chunk in chunks:
            frames = {names[name]: frame for name, frame in chunk.items()}
            for table in (table for table in tables if table.name in frames):
                _insert(connection, table, targets[table.name], frames[table.name])


@contextmanager
def _transaction(database: Database) -> Iterator[sa.Connection]:
    if database.file is None or (database.file.exists() and database.file.stat().st_size):
        with database.opened(writable=True) as connection:
            yield connection
        return
    with (
        atomic_path(database.file) as scratch,
        replace(database, file=scratch).opened(writable=True) as connection,
    ):
        yield connection


def _spelled(name: str, names: Iterable[str]) -> str:
    """As the database has it, which may have folded its case."""
    alike = [other for other in names if other.casefold() == name.casefold()]
    return name if name in alike or not alike else alike[0]


def _renamed_parents(definition: Definition, names: Mapping[str, str]) -> Definition:
    keys = [key.model_copy(update={"parent": names[key.parent]}) for key in definition.foreign_keys]
    return definition.model_copy(update={"foreign_keys": tuple(keys)})


def _sorted_tables(definitions: Mapping[str, Definition], dialect: str) -> list[sa.Table]:
    """Parents come before their children."""
    metadata = sa.MetaData()
    for name, definition in definitions.items():
        columns = (
            sa.Column(
                column,
                sql_type(field, dialect),
                nullable=not field.is_required,
                autoincrement=False,
                quote=True,
            )
            for column, field in definition.fields.items()
        )
        unique = (sa.UniqueConstraint(*key) for key in definition.unique)
        primary_key = sa.PrimaryKeyConstraint(*definition.primary_key)
        sa.Table(name, metadata, *columns, primary_key, *unique, quote=True)
    for name, definition in definitions.items():
        keys = [key for key in definition.foreign_keys if key.parent in definitions]
        if dialect == "duckdb":  # It cannot hold two rows that name each other.
            keys = [key for key in keys if key not in _links_within(name, definition)[1:]]
        for key in keys:
            parent = metadata.tables[key.parent]
            named = [parent.c[_spelled(column, parent.c.keys())] for column in key.parent_columns]
            metadata.tables[name].append_constraint(sa.ForeignKeyConstraint(key.columns, named))
    return metadata.sorted_tables


def _insert(
    connection: sa.Connection, table: sa.Table, definition: Definition, frame: pd.DataFrame
) -> None:
    frame = frame.rename(columns=lambda column: _spelled(column, definition.fields))
    if unknown := [column for column in frame if column not in definition.fields]:
        raise FedgenError(f"The table {table.name} is there already, but lacks {unknown[0]!r}.")
    links = _links_within(table.name, definition)
    links = [link for link in links if {*link.columns, *link.parent_columns} <= {*frame}]
    # Links may run both ways, as to the visit before and the next. Then no order suits both.
    late = links[1:] if connection.dialect.name == "postgresql" else []
    early = frame.assign(**{link.columns[-1]: None for link in late})
    for _, level in early.groupby(_depths(links[0], frame)) if links else [(0, early)]:
        for batch in _batches(connection, table, definition, level):
            _insert_columns(connection, table, batch)
    for link in late:
        named = frame[[*link.parent_columns, link.columns[-1]]].dropna()
        for batch in _batches(connection, table, definition, named):
            _update_last_column(connection, table, batch)


def _batches(
    connection: sa.Connection, table: sa.Table, definition: Definition, frame: pd.DataFrame
) -> Iterator[dict[str, list[Any]]]:
    for start in range(0, len(frame), _BATCH_ROWS):
        yield {
            name: _values(table.name, cells, definition.fields[name], connection)
            for name, cells in frame[start : start + _BATCH_ROWS].items()
        }


def _values(table: str, cells: pd.Series, field: Field, connection: sa.Connection) -> list[Any]:
    try:
        return stored_values(cells, field, connection.dialect.name)
    except (ValueError, TypeError, ArithmeticError):
        raise FedgenError(
            f"The samples' values do not fit {table}.{cells.name}, whose type is {field.type}."
        ) from None


def _insert_columns(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, list[Any]]
) -> None:
    if connection.dialect.name == "duckdb":  # It takes single rows very slowly.
        import pyarrow as pa

        driver: Any = connection.connection.driver_connection
        driver.register("fedgen_batch", pa.table(dict(columns)))
        batch = sa.select(quoted_table("fedgen_batch", columns))
        connection.execute(table.insert().from_select(list(columns), batch))
        return
    # Without types, so that the database itself reads text into an enum or a JSON column.
    target = quoted_table(table.name, columns)
    marks, rows = _parameters(columns)
    connection.execute(target.insert().values(marks), rows)


def _update_last_column(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, list[Any]]
) -> None:
    """In the rows that the other columns name."""
    target, (marks, rows) = quoted_table(table.name, columns), _parameters(columns)
    *keys, last = columns
    update = target.update().where(*(target.c[key] == marks[key] for key in keys))
    connection.execute(update.values({last: marks[last]}), rows)


def _parameters(columns: Mapping[str, list[Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Each column's mark in a statement, and each row's values for those."""
    keys = [f"fedgen_{number}" for number in range(len(columns))]
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return dict(zip(columns, map(sa.bindparam, keys), strict=True)), rows


def _links_within(table: str, definition: Definition) -> list[ForeignKey]:
    return [key for key in definition.foreign_keys if key.parent == table]


def _depths(link: ForeignKey, frame: pd.DataFrame) -> np.ndarray:
    """A row that names another of its table is deeper, and goes in after that one."""
    keys, links = (
        pd.MultiIndex.from_frame(frame[list(columns)].astype(object))
        for columns in (link.parent_columns, link.columns)
    )
    rows = keys.get_indexer(links)
    rows = np.where(rows == np.arange(len(frame)), -1, rows)
    depths = np.zeros(len(frame), np.int64)
    while not np.array_equal(deeper := np.append(depths, -1)[rows] + 1, depths):
        depths = deeper
    return depths
