"""`where` for people. Top rows are drawn to fit, and those without a fitting child are rejected."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedgen.errors import FedgenError
from fedgen.related.drawn import Drawn, lineage_of
from fedgen.related.schema import RelatedSchema
from fedgen.runs.trained import Where
from fedgen.tables.read import column_key
from fedgen.tables.recodings.calendar import Calendar
from fedgen.tables.sample.where import Demand, read_where
from fedgen.text.headers import find_column

# `where` gives up once this many people have given fewer than this share.
_PATIENCE, _MIN_YIELD = 20_000, 1e-3


class WantedPeople:
    def __init__(self, schema: RelatedSchema, where: Where, as_text: bool) -> None:
        if not isinstance(where, Mapping | None):
            raise FedgenError(
                f"`where` maps columns to values, as in {{'sex': 'F'}}, not {where!r}."
            )
        self._layout, self._names = schema.layout, list(map(str, where or ()))
        top, asked = schema.layout.top, dict[str, dict[str, Any]]()
        for typed_name, value in (where or {}).items():
            table, column = self._find(str(typed_name))
            if column in asked.setdefault(table, {}):
                raise FedgenError(f"The column {column!r} is fixed twice.")
            asked[table][column] = value
        self.on_top = read_where(schema.tables[top], asked.get(top), as_text=as_text)
        totals = self._layout.totals(top).keys()
        # Only a rule on its children can still change a top row.
        if not any(totals & {*rule.columns} for rule in schema.tables[top].rules.rules):
            asked.pop(top, None)
        self._afterwards: dict[str, list[Demand]] = {}
        for name, values in asked.items():
            table_schema = schema.tables[name]
            # A date's own cell says all. Its weekday or hour only helps to draw it.
            recodings = [step for step in table_schema.recodings if not isinstance(step, Calendar)]
            plain = table_schema.model_copy(update={"recodings": tuple(recodings)})
            self._afterwards[name] = list(read_where(plain, values, as_text=as_text).values())

    @property
    def rejects_some(self) -> bool:
        return bool(self._afterwards)

    def _find(self, typed: str) -> tuple[str, str]:
        layout = self._layout
        columns = [(table, name) for table in layout.tree for name in layout.data_columns(table)]
        bare = [place for place in columns if column_key(place[1]) == column_key(typed)]
        if len(bare) == 1 or (bare and bare[0][0] == layout.top):
            return bare[0]
        by_name = {layout.qualified(*place): place for place in columns}
        if bare:
            choices = " or ".join(layout.qualified(*place) for place in bare)
            raise FedgenError(f"Several tables have the column {typed!r}. Write {choices}.")
        return by_name[find_column(typed, by_name, "The model")]

    def among(self, drawn: dict[str, Drawn], most: int) -> dict[str, Drawn]:
        """The first people who have, in each table, a row that meets all that is asked of it."""
        if not self.rejects_some:
            return drawn
        layout, lineage = self._layout, lineage_of(self._layout, drawn)
        people = np.arange(len(drawn[layout.top].frame))
        for name, demands in self._afterwards.items():
            cells = drawn[name].cells
            is_met = np.all([one.is_met(cells[one.column.name]) for one in demands], axis=0)
            people = np.intersect1d(people, lineage.hosts(name, layout.top)[is_met])
        kept, rows = {}, dict[str, np.ndarray]()
        for name, table in drawn.items():
            rows[name] = np.flatnonzero(np.isin(lineage.hosts(name, layout.top), people[:most]))
            above = rows[(layout.ancestors(name) or [name])[0]]
            frame, cells = (some.take(rows[name]).reset_index(drop=True) for some in table[:2])
            parents = np.searchsorted(above, table.parents[rows[name]])
            kept[name] = Drawn(frame, cells, table.features[rows[name]], parents)
        return kept

    def check_yield(self, kept: int, tried: int) -> None:
        if self.rejects_some and tried >= _PATIENCE and kept < _MIN_YIELD * tried:
            raise FedgenError(
                f"Only {kept} of {tried:,} generated people had the {' and '.join(self._names)} "
                "that you asked for. Fix fewer columns, or commoner values."
            )
