"""Asks a database what it declares."""

import re
import warnings
from collections.abc import Iterator

import sqlalchemy as sa

from fedgen.databases.definition import Definition, Field, ForeignKey, TypeName

# The first that matches the start of a type's name counts. Any other type is read as text.
_TYPES: dict[TypeName, str] = {
    "interval": "interval",
    "smallint": r"smallint|u?tinyint|int2",
    "bigint": r"u?bigint|hugeint|uinteger|int8",
    "integer": r"int|usmallint|mediumint",
    "numeric": r"numeric|decimal",
    "double": r"double|float8|float$",
    "real": r"real|float",
    "boolean": r"bool",
    "varchar": r"n?varchar|character varying",
    "char": r"n?char",
    "uuid": r"uuid",
    "timestamptz": r"timestamp.* with time zone",
    "timestamp": r"timestamp|datetime",
    "date": r"date$",
    "time": r"time(?!.* with time zone)",
}
_SQLITE_COLUMNS = 'SELECT name, type, "notnull" FROM pragma_table_xinfo(:name)'
_DUCKDB_COLUMNS = """SELECT column_name, data_type, is_nullable FROM duckdb_columns()
WHERE database_name = current_database() AND schema_name = current_schema() AND table_name = :name
ORDER BY column_index"""
_DUCKDB_KEYS = """SELECT constraint_type, constraint_column_names, referenced_table,
referenced_column_names FROM duckdb_constraints()
WHERE database_name = current_database() AND schema_name = current_schema() AND table_name = :name
"""


def table_names(connection: sa.Connection) -> list[str]:
    """Of the default schema. A partition's rows are its table's."""
    names = set(sa.inspect(connection).get_table_names())
    if connection.dialect.name == "postgresql":
        parts = "SELECT relname FROM pg_class WHERE relispartition AND pg_table_is_visible(oid)"
        names -= set(connection.exec_driver_sql(parts).scalars())
    return sorted(names)


def definitions_in(connection: sa.Connection) -> dict[str, Definition]:
    names = table_names(connection)
    if connection.dialect.name == "duckdb":
        return {name: _of_duckdb(connection, name) for name in names}
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # Of odd types.
        inspector = sa.inspect(connection)
        return {name: _reflected(inspector, name, names) for name in names}


def _field(declared: str, is_required: bool) -> Field:
    if not (declared := declared.lower()):
        return Field(is_required=is_required, is_typed=False)
    matching = (name for name, pattern in _TYPES.items() if re.match(pattern, declared))
    name: TypeName = "text" if "[" in declared else next(matching, "text")
    sizes = re.findall(r"\d+", declared) if name in ("numeric", "char", "varchar") else []
    length, scale, *_ = *map(int, sizes), None, None
    return Field(type=name, length=length or None, scale=scale, is_required=is_required)


def _columns(inspector: sa.Inspector, table: str) -> Iterator[tuple[str, str, bool]]:
    """Each column's name and type, and whether it may be empty."""
    if inspector.dialect.name == "sqlite":  # SQLAlchemy takes a type it does not know for NUMERIC.
        assert isinstance(inspector.bind, sa.Connection)
        rows = inspector.bind.execute(sa.text(_SQLITE_COLUMNS), {"name": table})
        for name, declared, is_required in rows:
            # All its floats have 64 bits.
            yield name, "double" if declared.lower() == "real" else declared, not is_required
        return
    for column in inspector.get_columns(table):
        is_odd = isinstance(column["type"], sa.types.NullType | sa.Enum)
        declared = "text" if is_odd else column["type"].compile(inspector.dialect)
        yield column["name"], declared, column["nullable"]


def _reflected(inspector: sa.Inspector, table: str, tables: list[str]) -> Definition:
    primary_key = tuple(inspector.get_pk_constraint(table)["constrained_columns"])
    fields = {}
    for name, declared, is_nullable in _columns(inspector, table):
        fields[name] = _field(declared, not is_nullable or name in primary_key)
    # SQLite takes a table's name in any case, and a reference without columns.
    spelled = {name.casefold(): name for name in tables} | {name: name for name in tables}
    foreign_keys = []
    for key in inspector.get_foreign_keys(table):
        parent = spelled.get(key["referred_table"], spelled.get(key["referred_table"].casefold()))
        if parent is not None and key["referred_schema"] is None:
            named = key["referred_columns"]
            named = named or inspector.get_pk_constraint(parent)["constrained_columns"]
            columns = tuple(key["constrained_columns"])
            foreign_keys.append(
                ForeignKey(columns=columns, parent=parent, parent_columns=tuple(named))
            )
    return Definition(
        fields=fields,
        primary_key=primary_key,
        unique=tuple(key for key in _unique_keys(inspector, table) if key != primary_key),
        foreign_keys=tuple(foreign_keys),
    )


def _unique_keys(inspector: sa.Inspector, table: str) -> list[tuple[str, ...]]:
    """By the indexes, since each constraint has one, and many databases have the index alone."""
    keys = []
    for index in inspector.get_indexes(table, include_auto_indexes=True):
        options, names = index.get("dialect_options", {}), index["column_names"]
        is_partial = any(option.endswith("_where") for option in options)
        if index["unique"] and all(names) and not is_partial:
            keys.append(tuple(map(str, names)))
    return sorted({*keys})


def _of_duckdb(connection: sa.Connection, table: str) -> Definition:
    """Its SQLAlchemy dialect reflects no keys."""
    columns = connection.execute(sa.text(_DUCKDB_COLUMNS), {"name": table}).all()
    keys = connection.execute(sa.text(_DUCKDB_KEYS), {"name": table}).all()
    return Definition(
        fields={
            name: _field("real" if declared == "FLOAT" else declared, not is_nullable)
            for name, declared, is_nullable in columns
        },
        primary_key=next((names for kind, names, *_ in keys if kind == "PRIMARY KEY"), ()),
        unique=tuple(names for kind, names, *_ in keys if kind == "UNIQUE"),
        foreign_keys=tuple(
            ForeignKey(columns=names, parent=parent, parent_columns=named)
            for kind, names, parent, named in keys
            if kind == "FOREIGN KEY"
        ),
    )
