"""Private. Tables as people save them, read into columns of known kinds."""

from fedgen.tables.read.files import table_files
from fedgen.tables.read.reading import read_table
from fedgen.tables.read.specs import ColumnSpec, column_specs
from fedgen.tables.read.table import Table
from fedgen.text.headers import column_key

__all__ = [
    "ColumnSpec",
    "Table",
    "column_key",
    "column_specs",
    "read_table",
    "table_files",
]
