"""The names and kinds of a site's columns. No value."""

from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.read import ColumnSpec, cell_by_cell, column_key, column_specs
from fedgen.tables.read.mismatches import Reading
from fedgen.tables.site_table import table_of


class Headers(Reply):
    # Without those that `data.columns` drops.
    columns: list[str]
    dtypes: dict[str, str]
    # One row can tip a reading, so a private site gives none.
    readings: dict[str, Reading] = {}


class ColumnHeaders(Query[Headers]):
    def ledger_entry(self) -> str:
        return "columns-header"

    def answer(self, site: Site) -> Headers:
        table, specs = table_of(site), column_specs(site.settings.data.columns)
        declared = {name: specs.get(column_key(name), ColumnSpec()) for name in table.kinds}
        names = [name for name, spec in declared.items() if spec.kind != "drop"]
        if not site.policy.is_private:
            readings = {name: table.reading(name) for name in table.kinds}
            return Headers(columns=names, dtypes=table.dtypes, readings=readings)
        cell_by_cell.spelling_of(table, site.policy.votes)  # Refuses a file without a header.
        # One gap or one typo can change a dtype. `object` says only that the file has types.
        return Headers(columns=names, dtypes=dict.fromkeys(table.dtypes, "object"))


QUERY = ColumnHeaders
