"""All that a private site says of its columns without noise: what stands in the header."""

from fedgen.protocol.messages import Query
from fedgen.site.site import Site
from fedgen.tables.queries.column_headers import Headers
from fedgen.tables.read import cell_by_cell, column_key
from fedgen.tables.site_table import table_of


class ColumnNames(Query[Headers]):
    def ledger_entry(self) -> str:
        return "columns-header"

    def answer(self, site: Site) -> Headers:
        table = table_of(site)
        names = list(table.kinds)
        cell_by_cell.spelling_of(table, site.policy.votes)  # Refuses a file without a header.
        return Headers(
            columns=names,
            # One gap or one typo can change a dtype. `object` says only that the file has types.
            dtypes=dict.fromkeys(table.dtypes, "object"),
            identifiers=[name for name in names if column_key(name) in table.withheld],
        )


QUERY = ColumnNames
