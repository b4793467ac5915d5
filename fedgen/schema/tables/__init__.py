"""Tables: what each column is, and how the sites agree on that without pooling their rows."""

from fedgen.schema.tables.schema import TableSchema

SCHEMA = TableSchema
