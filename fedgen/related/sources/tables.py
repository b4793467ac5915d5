"""People's rows: a database, a folder with one file a table, or one table with `data.person`."""

from collections.abc import Callable, Mapping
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
from fedgen.related.private.layout import check_links_are_kept, layout_by_headers
from fedgen.related.private.rows import exactly_joined
from fedgen.related.staff import without_rare_details
from fedgen.related.tree import MAX_TABLES, arrange, person_key
from fedgen.related.unique import with_unique_columns
from fedgen.tables.person.finding import with_people
from fedgen.tables.person.private import with_named_identifiers, with_private_people
from fedgen.tables.read import Table, column_key, read_table, table_files
from fedgen.tables.read.dictionary import (
    SUFFIX,
    Dictionary,
    check_dictionaries_are_used,
    dictionary_beside,
)
from fedgen.tables.read.files import table_name
from fedgen.tables.read.line_by_line import read_related_table
from fedgen.tables.sources.table import site_dictionary

TablesAndDefinitions = tuple[Mapping[str, Any], Mapping[str, Definition]]


class RelatedTables(Source):
    def load_train(self) -> People:
        data = self.data
        if data.name != "tables":
            table = self._one_table.load_train()
            return People.of_one_table(table, data.person or "")
        from fedgen.databases.reading import read_database

        sources, definitions = self._contents(read_database)
        return read_people(sources, data, self._dictionary, definitions)

    def load_leniently(self) -> People:
        if self.data.name == "tables":
            people = self.load_train()
            return self._by_headers(people.tables, people.layout.definitions)
        table = self._one_table.load_leniently()
        return People.of_one_table(table, self.data.person or "")

    def load_each_row(self) -> People:
        data = self.data
        if data.name != "tables":
            table = self._one_table.load_each_row()
            return exactly_joined(*as_two_tables(table, data.person or ""))
        from fedgen.databases.reading import read_as_stored

        (sources, definitions), dictionary = self._contents(read_as_stored), self._dictionary
        tables = {
            name: with_named_identifiers(read_related_table(name, source, data.columns, dictionary))
            for name, source in sorted(sources.items())
        }
        _check_listed_columns(tables, data.columns, dictionary)
        people = self._by_headers(tables, definitions)
        person = dictionary.person or data.person or person_key(people.layout)
        top = with_private_people(
            people.top, data.model_copy(update={"person": person}), dictionary
        )
        return replace(people, tables=people.tables | {people.layout.top: top})

    def _by_headers(
        self, tables: dict[str, Table], definitions: Mapping[str, Definition]
    ) -> People:
        person = self._dictionary.person or self.data.person
        layout = layout_by_headers(tables, self.data.keys or {}, definitions, person)
        check_links_are_kept(layout, self.data.columns)
        return exactly_joined({name: tables[name] for name in layout.tree}, layout)

    def _contents(
        self, read_database: Callable[[Path], TablesAndDefinitions]
    ) -> TablesAndDefinitions:
        """Each table as a frame or a path, and what a database declares."""
        if self.data.path is not None and is_database(self.data.path):
            return read_database(self.data.path)
        if sites := self._sites():
            raise FedgenError(
                f"{self.data.path} holds folders or databases, such as {sites[0].name}. Give "
                "partition=files to make each a site, or name one of them."
            )
        if inner := sorted(self._path.glob(f"*{SUFFIX}")):
            raise FedgenError(
                f"Related tables have one dictionary, {dictionary_beside(self._path)}. "
                f"Move the entries of {inner[0].name} there."
            )
        return table_paths(self._path), {}

    @property
    def _dictionary(self) -> Dictionary:
        return site_dictionary(self.data.path or self._path, self.statement)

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
    _check_listed_columns(tables, columns, dictionary)
    return tables


def _check_listed_columns(
    tables: Mapping[str, Table], columns: Mapping[str, Any] | None, dictionary: Dictionary | None
) -> None:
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


SOURCE = RelatedTables
