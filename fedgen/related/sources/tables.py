"""People's rows: a database, a folder with one file a table, or one table with `data.person`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedgen.config.database_files import is_database
from fedgen.config.settings import DataSettings
from fedgen.data.source import Source
from fedgen.databases.definition import Definition
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.registry import SOURCES
from fedgen.related.keys import find_links, with_key_forms
from fedgen.related.people import People, as_two_tables
from fedgen.related.private.rows import exactly_joined
from fedgen.related.staff import without_rare_details
from fedgen.related.tree import MAX_TABLES, arrange, person_key
from fedgen.related.unique import with_unique_columns
from fedgen.tables.person.finding import with_people
from fedgen.tables.read import Table, column_key, read_table, table_files
from fedgen.tables.read.dictionary import (
    SUFFIX,
    Dictionary,
    check_dictionaries_are_used,
    dictionary_beside,
)
from fedgen.tables.read.files import table_name
from fedgen.tables.sources.table import site_dictionary


class RelatedTables(Source):
    def load_train(self) -> People:
        data = self.data
        if data.name != "tables":
            table = self._one_table.load_train()
            return People.of_one_table(table, data.person or "")
        if data.path is not None and is_database(data.path):
            from fedgen.databases.reading import read_database

            frames, definitions = read_database(data.path)
            dictionary = site_dictionary(data.path, self.statement)
            return read_people(frames, data, dictionary, definitions)
        if sites := self._sites():
            raise FedgenError(
                f"{data.path} holds folders or databases, such as {sites[0].name}. Give "
                "partition=files to make each a site, or name one of them."
            )
        if inner := sorted(self._path.glob(f"*{SUFFIX}")):
            raise FedgenError(
                f"Related tables have one dictionary, {dictionary_beside(self._path)}. "
                f"Move the entries of {inner[0].name} there."
            )
        dictionary = site_dictionary(self._path, self.statement)
        return read_people(table_paths(self._path), data, dictionary)

    def load_leniently(self) -> People:
        table = self._one_table.load_leniently()
        return People.of_one_table(table, self.data.person or "")

    def load_each_row(self) -> People:
        table = self._one_table.load_each_row()
        return exactly_joined(*as_two_tables(table, self.data.person or ""))

    def site_paths(self) -> list[Path]:
        if self.data.name != "tables":
            return self._one_table.site_paths()
        check_dictionaries_are_used(self._path)
        if not (sites := self._sites()):
            raise FedgenError(f"partition=files needs a folder or database a site in {self._path}.")
        return sites

    @property
    def _one_table(self) -> Any:
        source = SOURCES.find(self.data.name)(self.data)
        source.statement = self.statement
        return source

    @property
    def _path(self) -> Path:
        if self.data.path is None or not self.data.path.is_dir():
            raise FedgenError(
                "data=tables needs data.path=FOLDER, with one file a table, or a database."
            )
        return self.data.path

    def _sites(self) -> list[Path]:
        paths = table_files(self._path, folders=True)
        return [path for path in paths if path.is_dir() or is_database(path)]


def table_paths(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in table_files(folder):
        if (other := paths.setdefault(table_name(path), path)) != path:
            raise FedgenError(f"{other} and {path} are both the table {table_name(path)}.")
    return paths


def read_people(
    sources: Mapping[str, Any],
    data: DataSettings,
    dictionary: Dictionary,
    definitions: Mapping[str, Definition] = {},
) -> People:
    """`definitions` are those of the database that the tables are from."""
    tables = read_tables(sources, data.columns, dictionary)
    links = find_links(tables, data.keys or {}, definitions)
    layout = arrange(tables, links, dictionary.person or data.person)
    if apart := sorted(tables.keys() - layout.headers.keys()):
        unjoined = (
            f"No key joins {', '.join(apart)} to {layout.top}. Give one, as in "
            f"data.keys={{{apart[0]}.COLUMN: {layout.top}.COLUMN}}"
        )
        # A database holds tables for its own housekeeping, which nobody can take out.
        if not definitions or len(layout.tree) < 2:
            raise FedgenError(f"{unjoined}, or leave the table out.")
        log.warning("%s. Until then, samples have no rows there.", unjoined)
        tables = {name: tables[name] for name in layout.headers}
    layout = with_unique_columns(tables, layout.changed(definitions=dict(definitions)))
    layout = with_key_forms(tables, layout)
    tables = without_rare_details(tables, layout, data.min_count)
    top = tables[layout.top]
    # A key to a lookup, or to another row, repeats but is no person.
    beside = (link for link in (*layout.lookups, *layout.side) if link.table == layout.top)
    codes = {link.column for link in beside}
    others = top.as_kinds({name: kind for name, kind in top.kinds.items() if name not in codes})
    settled = with_people(others, data, dictionary)
    if not (settled.identity.column or settled.identity.is_known) and (key := person_key(layout)):
        settled = with_people(others, data.model_copy(update={"person": key}), dictionary)
    tables[layout.top] = replace(
        top,
        kinds=top.kinds | settled.kinds,
        people=settled.people,
        identity=settled.identity,
        signatures=settled.signatures,
    )
    return People.of(tables, layout)


def read_tables(
    sources: Mapping[str, Any],
    columns: Mapping[str, Any] | None,
    dictionary: Dictionary | None = None,
) -> dict[str, Table]:
    """An entry of `data.columns` holds for the column of that name in every table."""
    if not 1 < len(sources) <= MAX_TABLES:
        raise FedgenError(
            f"There must be 2 to {MAX_TABLES} related tables, not {len(sources)}. "
            "For one table with several rows a person, use data=table and data.person."
        )
    tables = {
        name: read_table(
            source, columns, label=f"the table {name}", dictionary=dictionary, related_name=name
        )
        for name, source in sorted(sources.items())
    }
    known = {column_key(name) for table in tables.values() for name in table.kinds}
    if unknown := [name for name in columns or {} if column_key(name) not in known]:
        raise FedgenError(f"data.columns lists {unknown[0]!r}, which is a column of no table.")
    known |= {column_key(f"{name}.{column}") for name in tables for column in tables[name].kinds}
    listed = dictionary.columns if dictionary else ()
    if unknown := [name for name in listed if column_key(name) not in known]:
        raise FedgenError(
            f"The dictionary lists {unknown[0]!r}, which fits no table. An absent column needs "
            "its table's name, as in visits.pulse."
        )
    return tables


SOURCE = RelatedTables
