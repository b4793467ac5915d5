"""Opens a database for one transaction."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from fedgen.config.database_files import POINTER, file_dialect
from fedgen.config.urls import as_path, shown, url_of, with_password
from fedgen.errors import FedgenError

_EXTRAS = {"sqlite": "", "duckdb": "duckdb", "postgresql": "postgres"}
_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Database:
    # What messages call it. It has no password.
    label: str
    dialect: str
    # Unless it is a server, whose URL is the label.
    file: Path | None = None

    @classmethod
    def at(cls, path: Path) -> Self:
        if url_of(path) is None and path.suffix.lower() == POINTER:
            path = _pointed_at(path)
        if (url := url_of(path)) is None:
            if (dialect := file_dialect(path)) is None:
                raise FedgenError(f"{path} is no SQLite or DuckDB file.")
            return cls(str(path), dialect, path)
        scheme, _, rest = url.partition("://")
        dialect = {"postgres": "postgresql"}.get(scheme, scheme.partition("+")[0])
        if dialect not in _EXTRAS:
            raise FedgenError(f"Cannot use {url}: a database is SQLite, DuckDB or PostgreSQL.")
        return cls(url, dialect, None if dialect == "postgresql" else Path(rest[1:]))

    @contextmanager
    def opened(self, *, writable: bool = False) -> Iterator[sa.Connection]:
        """What the block wrote is kept only if it ends without an error."""
        if self.file is not None and not writable and not self.file.is_file():
            raise FedgenError(f"There is no file {self.file}.")
        try:
            with self._engine(writable).begin() as connection:
                if self.dialect == "sqlite":  # Its driver would commit each CREATE TABLE.
                    connection.exec_driver_sql("BEGIN")
                if self.dialect == "postgresql" and not writable:
                    connection.exec_driver_sql(
                        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
                    )
                yield connection
        except sa.exc.SQLAlchemyError as error:
            # The later lines may quote a row.
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            verb = "write to" if writable else "read"
            raise FedgenError(f"Cannot {verb} {self.label}: {cause}") from None

    def _engine(self, writable: bool) -> sa.Engine:
        try:
            if self.file is None:
                return self._server()
            if self.dialect == "duckdb":
                url = sa.URL.create("duckdb", database=str(self.file))
                options = {"read_only": not writable}
                return sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)
        except (ImportError, sa.exc.NoSuchModuleError):
            raise FedgenError(
                f"{self.label} needs a driver. Install fedgen with its extra "
                f"[{_EXTRAS[self.dialect]}]."
            ) from None
        uri = f"{self.file.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        return sa.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=sa.NullPool
        )

    def _server(self) -> sa.Engine:
        try:
            url = sa.make_url(with_password(self.label))
        except (ValueError, sa.exc.ArgumentError):
            raise FedgenError(f"{self.label} is not postgresql://USER@HOST:PORT/NAME.") from None
        if "+" not in url.drivername:
            url = url.set(drivername="postgresql+psycopg")
        url = url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **url.query})
        return sa.create_engine(url, poolclass=sa.NullPool)


def quoted_table(name: str, columns: Iterable[str] = ()) -> sa.TableClause:
    """Always in quotes, since SQLAlchemy does not know every database's reserved words."""
    return sa.table(sa.quoted_name(name, True), *map(quoted_column, columns))


def quoted_column(name: str) -> sa.ColumnClause[Any]:
    return sa.column(sa.quoted_name(name, True))


def write_pointer(pointer: Path, database: Path) -> None:
    if url_of(database) is None and database.suffix.lower() == POINTER:
        database = _pointed_at(database)
    pointer.write_text(shown(database.absolute()), encoding="utf-8")


def _pointed_at(pointer: Path) -> Path:
    if not pointer.is_file():
        raise FedgenError(f"There is no file {pointer}.")
    return pointer.parent / as_path(pointer.read_text("utf-8-sig", "replace").strip())
