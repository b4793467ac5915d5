"""The names and kinds of a site's columns. No value."""

from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.agree.declared import is_fully_declared
from fedgen.tables.read import ColumnSpec, cell_by_cell, column_key, column_specs
from fedgen.tables.read.mismatches import Reading
from fedgen.tables.site_table import table_of


class Headers(Reply):
    # Without those that `data.columns` drops.
    columns: list[str]
    dtypes: dict[str, str]
    readings: dict[str, Reading] = {}
    # One row can tip a reading, so a private site gives noisy counts of `cell_by_cell.LOOKS`.
    looks: dict[str, list[int]] = {}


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
        cell_by_cell.raw_cells(table)  # Refuses a folder now, even if every column is declared.
        counts = {
            name: cell_by_cell.looks(table, name)
            for name, spec in declared.items()
            if spec.kind in (None, "number", "date") and not is_fully_declared(spec)
        }
        noisy = site.policy.histograms("kinds", counts) if counts else {}
        looks = {name: cells.tolist() for name, cells in noisy.items()}
        return Headers(columns=names, dtypes=table.dtypes, looks=looks)


QUERY = ColumnHeaders
