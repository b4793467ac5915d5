"""People's rows: a folder with one file a table, or any one table with `data.person`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedgen.data.rows import Rows
from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.registry import SOURCES
from fedgen.related.keys import find_links
from fedgen.related.people import People
from fedgen.related.tree import MAX_TABLES, arrange
from fedgen.tables.read import Table, column_key, read_table, table_files
from fedgen.tables.read.files import table_name


class RelatedTables(Source):
    def load_train(self) -> People:
        data = self.data
        if data.name != "tables":
            table = SOURCES.find(data.name)(data).load_train()
            return People.of_one_table(table, data.person or "")
        if sites := self._folders():
            raise FedgenError(
                f"{data.path} holds folders, such as {sites[0].name}. Give partition=files to "
                "make each a site, or name one folder of tables."
            )
        return read_people(table_paths(self._path), data.columns, data.keys, data.person)

    def load_leniently(self) -> People:
        table = SOURCES.find(self.data.name)(self.data).load_leniently()
        return People.of_one_table(table, self.data.person or "")

    def load_each_row(self) -> Rows:
        """One table, whose people `Related.protected_units` finds."""
        return SOURCES.find(self.data.name)(self.data).load_each_row()

    def site_paths(self) -> list[Path]:
        if self.data.name != "tables":
            return SOURCES.find(self.data.name)(self.data).site_paths()
        if not (sites := self._folders()):
            raise FedgenError(f"partition=files needs one folder a site in {self._path}.")
        return sites

    @property
    def _path(self) -> Path:
        if self.data.path is None or not self.data.path.is_dir():
            raise FedgenError("data=tables needs data.path=FOLDER, with one file a table.")
        return self.data.path

    def _folders(self) -> list[Path]:
        return [path for path in table_files(self._path, folders=True) if path.is_dir()]


def table_paths(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in table_files(folder):
        if (other := paths.setdefault(table_name(path), path)) != path:
            raise FedgenError(f"{other} and {path} are both the table {table_name(path)}.")
    return paths


def read_people(
    sources: Mapping[str, Any],
    columns: Mapping[str, Any] | None,
    keys: Mapping[str, str | None] | None,
    person: str | None,
) -> People:
    tables = read_tables(sources, columns)
    return People.of(tables, arrange(tables, find_links(tables, keys or {}), person))


def read_tables(sources: Mapping[str, Any], columns: Mapping[str, Any] | None) -> dict[str, Table]:
    """An entry of `data.columns` holds for the column of that name in every table."""
    if not 1 < len(sources) <= MAX_TABLES:
        raise FedgenError(
            f"Related tables are 2 to {MAX_TABLES} files, not {len(sources)}. "
            "For one table with several rows a person, use data=table and data.person."
        )
    tables = {
        name: read_table(source, columns, label=f"the table {name}", is_one_of_many=True)
        for name, source in sorted(sources.items())
    }
    known = {column_key(name) for table in tables.values() for name in table.kinds}
    if unknown := [name for name in columns or {} if column_key(name) not in known]:
        raise FedgenError(f"data.columns lists {unknown[0]!r}, which is a column of no table.")
    return tables


SOURCE = RelatedTables
