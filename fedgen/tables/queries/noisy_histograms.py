"""Noisy counts of the cells that the coordinator names, and new frequent categories."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch

from fedgen.config.settings import Section
from fedgen.errors import Refusal
from fedgen.privacy.budget import SHARES
from fedgen.protocol.guards import Noised, OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.kinds import CATEGORY, Kind, Spelling
from fedgen.tables.read import Table, cell_by_cell, column_key
from fedgen.tables.site_table import table_of
from fedgen.tensors import Tensors
from fedgen.text.identifiers import is_personal
from fedgen.text.numbers import as_numbers

Pass = Literal["kinds", "coarse", "fine"]
# For each pass, the share of the budget for its histograms, and that for its new categories.
SHARES_BY_PASS: dict[Pass, tuple[str, str | None]] = {
    "kinds": ("kinds", "common_values"),
    "coarse": ("coarse_bins", "rarer_values"),
    "fine": ("fine_bins", None),
}


class Grouping(Section):
    """A histogram's cells: `values`, or numbers parted at `cuts`, which are counted in steps.

    Without a kind, they are the votes that a cell can cast.
    """

    kind: Kind | None = None
    values: list[str] = []
    step: float = 0.0
    cuts: list[float] | None = None

    @property
    def size(self) -> int:
        """With a cell for missing values, and one for any others."""
        if self.kind is None:
            return len(cell_by_cell.BALLOT)
        return 2 + (len(self.values) if self.cuts is None else len(self.cuts) + 1)

    def count(self, table: Table, name: str, spelling: Spelling) -> np.ndarray:
        if self.kind is None:
            return np.bincount(cell_by_cell.kind_votes(table, name, spelling), minlength=self.size)
        column = cell_by_cell.read(table, {name: self.kind}, spelling)[name]
        if self.cuts is not None:
            if not self.kind.is_ordered:  # Or else an error would show whether a cell has text.
                raise Refusal("Only numbers and dates can be cut into bins.")
            numbers = as_numbers(column)
            codes = np.searchsorted(self.cuts, (numbers / self.step).round(), "right")
            codes[np.isnan(numbers)] = self.size - 2
        else:
            codes = pd.Index(self.values, dtype=object).get_indexer(column.astype(object))
            codes[codes < 0] = self.size - 1
            codes[column.isna().to_numpy()] = self.size - 2
        return np.bincount(codes, minlength=self.size)

    def new_values(self, table: Table, name: str, spelling: Spelling) -> pd.Series:
        """A row spends nothing on numbers or known values, so the others get all its weight."""
        texts = cell_by_cell.read(table, {name: CATEGORY}, spelling)[name]
        texts = texts.mask(texts.isin(list(filter(is_personal, texts.dropna().unique()))))
        if self.kind is None:
            return texts.where(cell_by_cell.kind_votes(table, name, spelling) <= cell_by_cell.TEXT)
        return texts.mask(texts.isin(self.values))


class NoisyCells(Reply):
    # Divided by the root of their number.
    counts: Annotated[Tensors, Noised()]
    values: Annotated[dict[str, list[str]], OwnLimit("the policy's noisy threshold")] = {}


class NoisyHistograms(Query[NoisyCells]):
    which: Pass
    counted: dict[str, Grouping]
    # The columns in which to look for more categories.
    searched: dict[str, Grouping] = {}

    def ledger_entry(self) -> str:
        return f"columns-{self.which}"

    def budget_share(self) -> float:
        return SHARES[SHARES_BY_PASS[self.which][0]]

    def zero(self) -> NoisyCells:
        sizes = {name: grouping.size for name, grouping in self.counted.items()}
        return NoisyCells(
            counts={n: torch.zeros(size, dtype=torch.float64) for n, size in sizes.items()}
        )

    def answer(self, site: Site) -> NoisyCells:
        """Both shares are charged even for no column, so that no cost depends on the data."""
        noise, for_values = site.policy.noise, SHARES_BY_PASS[self.which][1]
        table = table_of(site)
        spelling = cell_by_cell.spelling_of(table, site.policy.votes)
        exact = {
            name: grouping.count(table, name, spelling) for name, grouping in self.counted.items()
        }
        # A row counts once in each histogram.
        scale = len(exact) ** 0.5
        counts = {name: torch.tensor(cells / scale) for name, cells in exact.items()}
        if for_values is None:
            return NoisyCells(counts=counts)
        new = {
            name: grouping.new_values(table, name, spelling)
            for name, grouping in self.searched.items()
        }
        new |= {
            name: texts[:0] for name, texts in new.items() if column_key(name) in table.withheld
        }
        values = noise.frequent_values(for_values, pd.DataFrame(new), site.policy.min_count)
        return NoisyCells(counts=counts, values=values)


QUERY = NoisyHistograms
