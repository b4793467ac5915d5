"""The names and kinds of a site's columns. No value."""

from typing import Annotated

from fedgen.data.rows import size_of
from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.read import column_key
from fedgen.tables.read.mismatches import Reading
from fedgen.tables.site_table import table_of

_HEADER = NoValue("names and kinds of columns")


class Headers(Reply):
    columns: Annotated[list[str], _HEADER]
    dtypes: Annotated[dict[str, str], _HEADER]
    # One row can tip a reading, so the reply to `ColumnNames` has none.
    readings: Annotated[dict[str, Reading], _HEADER] = {}
    # In their place it names the columns that it withholds by their headers.
    identifiers: Annotated[list[str], _HEADER] = []
    # Those that the site does not record.
    absent: Annotated[list[str], _HEADER] = []


class ColumnHeaders(Query[Headers]):
    def answer(self, site: Site) -> Headers:
        table = table_of(site)
        names = list(table.kinds)
        readings = {name: table.reading(name) for name in names}
        if site.policy.is_secure:  # The exact counts leave in the census, inside a total.
            rows = size_of(site.rows.train)
            readings = {name: read.without_count(rows) for name, read in readings.items()}
        absent = [name for name in names if column_key(name) in table.absent]
        return Headers(columns=names, dtypes=table.dtypes, readings=readings, absent=absent)


QUERY = ColumnHeaders
