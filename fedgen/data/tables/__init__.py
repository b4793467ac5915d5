"""Private. Tables as people save them, read into columns of known kinds."""

from fedgen.data.tables.columns import ColumnSpec, Kind, column_key, column_specs, common_kind
from fedgen.data.tables.reading import read_table, table_files
from fedgen.data.tables.table import Table

__all__ = [
    "ColumnSpec",
    "Kind",
    "Table",
    "column_key",
    "column_specs",
    "common_kind",
    "read_table",
    "table_files",
]
