"""Noisy counts of the outermost rows of numeric columns."""

import numpy as np
import pandas as pd

from fedgen.config.settings import Section
from fedgen.protocol.messages import Query
from fedgen.site.site import Site
from fedgen.tables.queries.tail_counts import Tails
from fedgen.tables.read import Kind, cell_by_cell
from fedgen.tables.schema.columns import as_numbers
from fedgen.tables.site_table import table_of
from fedgen.tensors import count_tensors


class TailCells(Section):
    """The ascending edges of each tail's cells, counted in steps."""

    kind: Kind
    step: float
    lower: list[float]
    upper: list[float]

    @property
    def size(self) -> int:
        return len(self.lower) + len(self.upper) - 2

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's cell, or NaN for a row in neither tail."""
        edges, body = np.r_[self.lower, self.upper], len(self.lower) - 1
        codes = np.searchsorted(edges, (as_numbers(column) / self.step).round(), "right") - 1
        is_in_tail = (codes >= 0) & (codes < len(edges) - 1) & (codes != body)
        return np.where(is_in_tail, codes - (codes > body), np.nan)


class NoisyTails(Query[Tails]):
    columns: dict[str, TailCells]

    def ledger_entry(self) -> str:
        return "columns-tails"

    def zero(self) -> Tails:
        return Tails(counts=count_tensors({n: np.zeros(c.size) for n, c in self.columns.items()}))

    def answer(self, site: Site) -> Tails:
        frame = cell_by_cell.read(table_of(site), {n: c.kind for n, c in self.columns.items()})
        codes = pd.DataFrame({name: own.codes(frame[name]) for name, own in self.columns.items()})
        sizes = {name: own.size for name, own in self.columns.items()}
        return Tails(counts=site.policy.noise.sparse_histograms("tails", codes, sizes))


QUERY = NoisyTails
