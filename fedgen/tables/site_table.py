"""A site's table, as the handlers of queries read it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from fedgen.config.settings import Section
from fedgen.errors import Refusal
from fedgen.site.site import Site
from fedgen.tables.read import Kind, Table, column_key
from fedgen.tables.read.tags import each_tag
from fedgen.tables.recodings.base import needed_for, recoded
from fedgen.tables.recodings.stored import AnyRecoding
from fedgen.tables.schema.columns import as_numbers
from fedgen.tables.schema.rounding import on_grid


class SiteColumn(NamedTuple):
    cells: pd.Series
    # An identifier here or as agreed. None of its values may leave.
    is_identifier: bool
    # Each cell's person, where a person may have several rows.
    people: np.ndarray | None = None

    def sorted_numbers(self, step: float = 0.0) -> np.ndarray:
        numbers = as_numbers(self.cells)
        return on_grid(np.sort(numbers[~np.isnan(numbers)]), step)

    def once_a_person(self) -> "SiteColumn":
        """Without a person's repeats of a value, so that its cells count its people."""
        if self.people is None:
            return self
        is_new = ~pd.DataFrame({"who": self.people, "what": self.cells.array}).duplicated()
        return SiteColumn(self.cells[is_new.to_numpy()], self.is_identifier, self.people[is_new])

    def for_ranges(self, step: float = 0.0, without: Sequence[Any] = ()) -> np.ndarray:
        """Sorted numbers, one of each person's, so that no range rests on a few people's rows.

        People give in turn their lowest, their highest and their middle one, to reach the tails.
        """
        numbers = on_grid(as_numbers(self.cells), step)
        is_kept = ~np.isnan(numbers) & ~np.isin(numbers, without)
        if self.people is None:
            return np.sort(numbers[is_kept])
        numbers, people = numbers[is_kept], self.people[is_kept]
        order = np.lexsort((numbers, people))
        who, first, sizes = np.unique(people[order], return_index=True, return_counts=True)
        return np.sort(numbers[order][first + (sizes - 1) * (who % 3) // 2])


@runtime_checkable
class _SeveralTables(Protocol):
    def view(self, spec: dict[str, Any]) -> Table: ...


def table_of(site: Site) -> Table:
    """Its training rows. Of related tables, the one that the coordinator asks about."""
    rows, view = site.rows.train, site.envelope.view
    if view is not None and isinstance(rows, _SeveralTables):
        return rows.view(view)
    if not isinstance(rows, Table):
        raise Refusal("This site holds no table.")
    return rows


class ColumnSelection(Section):
    """The columns that a query is about, and how a site is to read them."""

    kinds: dict[str, Kind]
    # They compute those of `kinds` that the site's table lacks, from columns of `source_kinds`.
    recodings: tuple[AnyRecoding, ...] = ()
    source_kinds: dict[str, Kind] = {}
    # The sets that are to be read tag by tag, each with the separator for a site that found none.
    separators: dict[str, str] = {}

    def only(self, names: Iterable[str]) -> Self:
        return self.model_copy(update={"kinds": {name: self.kinds[name] for name in names}})

    def read(self, site: Site) -> dict[str, SiteColumn]:
        """Categories are spelled as in the site's file."""
        table = table_of(site)
        own_ids = table.withheld
        sources, steps = needed_for(self.kinds, self.recodings)
        known = self.source_kinds | self.kinds
        kinds = {name: kind for name, kind in known.items() if name in sources}
        frame = recoded(table.as_kinds(kinds), steps)
        for name, kind in kinds.items():
            if kind == "category" and (own := table.spellings.get(column_key(name))):
                frame[name] = frame[name].replace(own)

        def is_identifier(name: str) -> bool:
            if step := next((step for step in steps if name in step.added), None):
                return any(map(is_identifier, step.revealed))
            return kinds[name] == "id" or column_key(name) in own_ids

        cells = {name: frame[name] for name in self.kinds}
        for name, separator in self.separators.items():
            cells[name] = each_tag(frame[name], table.forms.get(column_key(name), separator))
        return {
            name: SiteColumn(
                own, is_identifier(name), None if table.people is None else table.people[own.index]
            )
            for name, own in cells.items()
        }

    def for_survey(self, site: Site) -> dict[str, SiteColumn]:
        """For the queries that decide which values and ranges may leave the site."""
        return {name: column.once_a_person() for name, column in self.read(site).items()}
