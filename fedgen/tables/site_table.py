"""A site's table, as the handlers of queries read it."""

from collections.abc import Iterable
from typing import NamedTuple, Self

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

    def sorted_numbers(self, step: float = 0.0) -> np.ndarray:
        numbers = as_numbers(self.cells)
        return on_grid(np.sort(numbers[~np.isnan(numbers)]), step)


def table_of(site: Site) -> Table:
    """Its training rows."""
    if not isinstance(rows := site.rows.train, Table):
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
        own_ids = {column_key(name) for name, kind in table.kinds.items() if kind == "id"}
        sources, steps = needed_for(self.kinds, self.recodings)
        known = self.source_kinds | self.kinds
        kinds = {name: kind for name, kind in known.items() if name in sources}
        frame = recoded(table.as_kinds(kinds), steps)
        for name, kind in kinds.items():
            if kind == "category" and (own := table.spellings.get(column_key(name))):
                frame[name] = frame[name].replace(own)

        def is_identifier(name: str) -> bool:
            origins, _ = needed_for([name], steps)
            return any(kinds[one] == "id" or column_key(one) in own_ids for one in origins)

        cells = {name: frame[name] for name in self.kinds}
        for name, separator in self.separators.items():
            cells[name] = each_tag(frame[name], table.forms.get(column_key(name), separator))
        return {name: SiteColumn(cells[name], is_identifier(name)) for name in self.kinds}
