"""A site's table, as the handlers of queries read it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from fedgen.config.settings import Section
from fedgen.data.identity import identity_of
from fedgen.data.rows import Rows
from fedgen.errors import Refusal
from fedgen.site.site import Site
from fedgen.tables.kinds import Kind
from fedgen.tables.person.signs import FEW_VALUES
from fedgen.tables.person.withholding import without_identifiers
from fedgen.tables.read import Table, column_key
from fedgen.tables.recodings.base import lacking_columns, needed_for, recoded
from fedgen.tables.recodings.stored import AnyRecoding
from fedgen.text.cells import WITHHELD
from fedgen.text.numbers import as_numbers
from fedgen.text.rounding import on_grid
from fedgen.text.tags import each_tag

# Of a site's rows, the share at each end in which a value counts once if the person is unknown.
_OUTER_SHARE, _OUTER_VALUES = 0.05, 5


class SiteColumn(NamedTuple):
    cells: pd.Series
    # Each cell's person, where a person may have several rows.
    people: np.ndarray | None = None
    # False where rows may be one person's without the site knowing.
    counts_people: bool = True

    def sorted_numbers(self, step: float = 0.0) -> np.ndarray:
        numbers = as_numbers(self.cells)
        return on_grid(np.sort(numbers[~np.isnan(numbers)]), step)

    def once_a_person(self) -> "SiteColumn":
        """Without a person's repeats of a value, so that its cells count its people."""
        if self.people is None:
            return self
        is_new = ~pd.DataFrame({"who": self.people, "what": self.cells.array}).duplicated()
        return self._replace(cells=self.cells[is_new.to_numpy()], people=self.people[is_new])

    def for_ranges(self, step: float = 0.0, without: Sequence[Any] = ()) -> np.ndarray:
        """Sorted numbers, one of each person's, so that no range rests on a few people's rows.

        People give in turn their lowest, their highest and their middle one, to reach the tails.
        """
        numbers = on_grid(as_numbers(self.cells), step)
        is_kept = ~np.isnan(numbers) & ~np.isin(numbers, without)
        if self.people is None:
            if not self.counts_people:
                is_kept &= ~_repeats_at_the_ends(numbers)
            return np.sort(numbers[is_kept])
        numbers, people = numbers[is_kept], self.people[is_kept]
        order = np.lexsort((numbers, people))
        who, first, sizes = np.unique(people[order], return_index=True, return_counts=True)
        return np.sort(numbers[order][first + (sizes - 1) * (who % 3) // 2])


def _repeats_at_the_ends(numbers: np.ndarray) -> np.ndarray:
    """The rows that repeat one of the outermost values, as one very old patient's visits do."""
    values, rows = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= FEW_VALUES:
        return np.zeros(len(numbers), bool)
    outer = []
    for inward in (slice(_OUTER_VALUES), slice(None, -_OUTER_VALUES - 1, -1)):
        is_thin = rows[inward].cumsum() <= _OUTER_SHARE * rows.sum()
        outer += values[inward][is_thin].tolist()
    return np.isin(numbers, outer) & pd.Index(numbers).duplicated()


@runtime_checkable
class _SeveralTables(Protocol):
    @property
    def top(self) -> Table: ...

    def view(self, spec: dict[str, Any]) -> Table: ...


def table_of(site: Site) -> Table:
    """Its training rows. Of related tables, the one that the coordinator asks about."""
    rows, view = site.rows.train, site.envelope.view
    if view is not None and isinstance(rows, _SeveralTables):
        return rows.view(view)
    if not isinstance(rows, Table):
        raise Refusal("This site holds no table.")
    return rows


def top_of(rows: Rows) -> Table:
    """The table that tells who a person is."""
    table = rows.top if isinstance(rows, _SeveralTables) else rows
    if not isinstance(table, Table):
        raise Refusal("This site holds no table.")
    return table


def top_table(site: Site) -> Table:
    return without_identifiers(top_of(site.rows.train))


def known_holders(site: Site, people: int) -> int:
    """Of so many who hold a value, those that are surely different, counted up to two.

    A site that may have counted one person's rows stands for one. In a simulated split no other
    site could confirm a value, and `Identity.doubts` have stopped the run if that mattered.
    """
    is_sure = identity_of(site.rows.train).is_known or not site.settings.has_separate_sites
    return 2 if site.policy.min_count == 1 else min(people, 2 if is_sure else 1)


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

    def joins_columns(self, name: str) -> bool:
        """Whether its cells are computed from those of several columns."""
        return len(needed_for([name], self.recodings)[0]) > 1

    def read(self, site: Site) -> dict[str, SiteColumn]:
        """Categories are spelled as in the site's file."""
        table = table_of(site)
        sources, steps = needed_for(self.kinds, self.recodings)
        known = self.source_kinds | self.kinds
        kinds = {name: kind for name, kind in known.items() if name in sources}
        frame = recoded(table.as_kinds(kinds), steps).copy(deep=False)
        for name, kind in kinds.items():
            if kind.is_identifier:  # Other sites may have taken it for one, and not this site.
                frame[name] = frame[name].where(frame[name].isna(), WITHHELD)
            elif kind.is_category and (spellings := table.spellings.get(column_key(name))):
                frame[name] = frame[name].replace(spellings)

        cells = {name: frame[name] for name in self.kinds}
        for name, separator in self.separators.items():
            cells[name] = each_tag(frame[name], table.forms.get(column_key(name), separator))
        counts_people = identity_of(site.rows.train).is_known or site.policy.min_count == 1
        return {
            name: SiteColumn(
                column, None if table.people is None else table.people[column.index], counts_people
            )
            for name, column in cells.items()
        }

    def for_survey(self, site: Site) -> dict[str, SiteColumn]:
        """For the queries that decide which values and ranges may leave the site.

        A column that the site does not record has no cells, not even empty ones.
        """
        lacking = lacking_columns(table_of(site), self.source_kinds | self.kinds, self.recodings)
        return {
            name: SiteColumn(column.cells[:0]) if name in lacking else column.once_a_person()
            for name, column in self.read(site).items()
        }
