"""The lookup table of a dependency: which values of its columns occur together."""

import json
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from fedgen.tables.columns import CategoryColumn, Column
from fedgen.tables.kinds import CATEGORY, Kind
from fedgen.tables.read import Table
from fedgen.tables.recodings.base import NewCells, Recoding
from fedgen.tables.rules.kinds import Dependency
from fedgen.tables.rules.language import parse_dependency
from fedgen.tables.rules.terms import term_cells
from fedgen.text.spellings import respelled


class Combination(Recoding):
    """Adds a column that holds each row's keys and dependent as one text, a JSON list.

    The sites agree on its categories as on any others, so an entry obeys `min_count`, in rows or
    in people. No model sees the column. Its categories and their counts are the lookup table.
    """

    kind: Literal["combination"] = "combination"
    rule: str
    # The dependent is only another name for the key, so the model need not see it either.
    is_synonym: bool = False

    @property
    def dependency(self) -> Dependency:
        return parse_dependency(self.rule)

    @property
    def name(self) -> str:
        return f"[{self.rule}]"

    @property
    def sources(self) -> tuple[str, ...]:
        return self.dependency.columns

    @property
    def revealed(self) -> tuple[str, ...]:
        return tuple(term.column for term in self.dependency.terms if term.function != "empty")

    @property
    def added(self) -> dict[str, Kind]:
        return {self.name: CATEGORY}

    @property
    def removed(self) -> tuple[str, ...]:
        return (self.name, self.sources[-1]) if self.is_synonym else (self.name,)

    def forward(self, table: Table) -> NewCells:
        columns = [term_cells(term, table.frame) for term in self.dependency.terms]
        cells = pd.concat(columns, axis=1, ignore_index=True)
        groups = cells.groupby(list(cells), dropna=False, sort=False).ngroup().to_numpy()
        distinct = cells.iloc[np.unique(groups, return_index=True)[1]].astype(object)
        texts = [json.dumps(row) for row in distinct.where(distinct.notna(), None).values.tolist()]
        return {self.name: np.array(texts, dtype=object)[groups]}

    def backward(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        if not self.is_synonym:
            return {}
        return {self.sources[1]: self._translated(frame, columns, 0)}

    def keys_from_labels(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> NewCells:
        """For a synonym: the key, with its gaps filled where the dependent is known."""
        keys = frame[self.sources[0]]
        return {self.sources[0]: keys.where(keys.notna(), self._translated(frame, columns, 1))}

    def entries(self, columns: Mapping[str, Column]) -> tuple[pd.DataFrame, np.ndarray]:
        """A column for each term, spelled as in the schema, and the rows behind each entry."""
        entry_column, terms = columns[self.name], self.dependency.terms
        texts = entry_column.values if isinstance(entry_column, CategoryColumn) else ()
        cells = pd.DataFrame(map(json.loads, texts), columns=range(len(terms)), dtype=object)
        for place, term in enumerate(terms):
            if not term.function and isinstance(column := columns[term.column], CategoryColumn):
                cells[place] = respelled(cells[place], column.values)
        return cells, np.array(entry_column.counts[: len(texts)])

    def _translated(
        self, frame: pd.DataFrame, columns: Mapping[str, Column], side: int
    ) -> np.ndarray:
        entries = self.entries(columns)[0].dropna()
        cells = respelled(frame[self.sources[side]], entries[side].tolist())
        return np.array([*entries[1 - side], None])[pd.Index(entries[side]).get_indexer(cells)]
