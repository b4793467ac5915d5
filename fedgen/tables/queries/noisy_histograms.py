"""Noisy counts of bins or categories that the coordinator names, and new frequent categories."""

from typing import Literal

import numpy as np
import pandas as pd

from fedgen.config.settings import Section
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.read import Kind, cell_by_cell
from fedgen.tables.schema.columns import as_numbers
from fedgen.tables.site_table import table_of
from fedgen.tensors import Tensors, count_tensors

Pass = Literal["coarse", "fine", "counts"]
# For each pass, the share of the budget for its histograms, and that for its new categories.
SHARES_BY_PASS: dict[Pass, tuple[str, str | None]] = {
    "coarse": ("coarse_bins", "common_values"),
    "fine": ("fine_bins", "rarer_values"),
    "counts": ("counts", None),
}


class Grouping(Section):
    """A histogram's cells: bins between `edges`, which are counted in steps, or else `values`."""

    kind: Kind
    values: list[str] = []
    step: float = 0.0
    edges: list[float] | None = None

    @property
    def size(self) -> int:
        return len(self.values) if self.edges is None else len(self.edges) - 1

    def count(self, column: pd.Series) -> np.ndarray:
        """The rows in each cell, then the missing ones, then any others."""
        if self.edges is not None:
            numbers = as_numbers(column)
            codes = np.searchsorted(self.edges[1:-1], (numbers / self.step).round(), "right")
            codes[np.isnan(numbers)] = self.size
        else:
            codes = pd.Index(self.values, dtype=object).get_indexer(column.astype(object))
            codes[codes < 0] = self.size + 1
            codes[column.isna().to_numpy()] = self.size
        return np.bincount(codes, minlength=self.size + 2)


class Histograms(Reply):
    counts: Tensors
    values: dict[str, list[str]] = {}


class NoisyHistograms(Query[Histograms]):
    which: Pass
    counted: dict[str, Grouping]
    # The columns in which to look for more categories.
    searched: dict[str, Grouping] = {}

    def ledger_entry(self) -> str:
        return f"columns-{self.which}"

    def zero(self) -> Histograms:
        zeros = {name: np.zeros(grouping.size + 2) for name, grouping in self.counted.items()}
        return Histograms(counts=count_tensors(zeros))

    def answer(self, site: Site) -> Histograms:
        noise, (for_bins, for_values) = site.policy.noise, SHARES_BY_PASS[self.which]
        kinds = {name: own.kind for name, own in (self.counted | self.searched).items()}
        frame = cell_by_cell.read(table_of(site), kinds)
        exact = {name: grouping.count(frame[name]) for name, grouping in self.counted.items()}
        counts = noise.histograms(for_bins, exact)
        if for_values is None:
            return Histograms(counts=counts)
        # A row spends nothing on values that are known already, so rarer ones get all its weight.
        new = {n: frame[n].mask(frame[n].isin(known.values)) for n, known in self.searched.items()}
        values = noise.frequent_values(for_values, pd.DataFrame(new), site.policy.min_count)
        return Histograms(counts=counts, values=values)


QUERY = NoisyHistograms
