"""The names and kinds of a site's columns. No value."""

import pandas as pd
from pydantic import NonNegativeInt

from fedgen.config.settings import Section
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.agree.declared import is_fully_declared
from fedgen.tables.read import ColumnSpec, Kind, Table, cell_by_cell, column_key, column_specs
from fedgen.tables.site_table import table_of

_FEW_VALUES = 30


class Reading(Section):
    """How a site read one column."""

    kind: Kind
    filled: NonNegativeInt
    # What decides whether a column that is text at one site and numbers at another is the same.
    few_values: bool
    all_digits: bool
    unit: str | None = None


class Headers(Reply):
    # Without those that `data.columns` drops.
    columns: list[str]
    dtypes: dict[str, str]
    readings: dict[str, Reading] = {}
    # One row can tip a reading, so a private site gives noisy counts of `cell_by_cell.LOOKS`.
    looks: dict[str, list[int]] = {}


class ColumnHeaders(Query[Headers]):
    def ledger_entry(self) -> str:
        return "schema-header"

    def answer(self, site: Site) -> Headers:
        table, specs = table_of(site), column_specs(site.settings.data.columns)
        declared = {name: specs.get(column_key(name), ColumnSpec()) for name in table.kinds}
        names = [name for name, spec in declared.items() if spec.kind != "drop"]
        if not site.policy.is_private:
            readings = {name: _reading(table, name) for name in table.kinds}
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


def _reading(table: Table, name: str) -> Reading:
    kind = table.kinds[name]
    cells = table.frame[name].dropna() if kind != "drop" else pd.Series([], dtype=object)
    distinct = pd.Series(cells.unique())
    is_text = kind in ("category", "id")
    return Reading(
        kind=kind,
        filled=len(cells),
        few_values=len(distinct) <= _FEW_VALUES,
        all_digits=is_text and bool(distinct.astype(str).str.fullmatch(r"-?\d+").all()),
        unit=table.units.get(column_key(name)),
    )


QUERY = ColumnHeaders
