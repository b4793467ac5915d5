"""Under secure aggregation: how many cells and values each column has, and its rough range."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic

import numpy as np
from pydantic import PositiveInt

from fedgen.protocol.guards import OnlyInTotal
from fedgen.protocol.messages import AnyReply, Query, Reply
from fedgen.site.site import Site
from fedgen.tables.kinds import Kind
from fedgen.tables.queries.frequent_values import step_of
from fedgen.tables.site_table import ColumnSelection, SiteColumn
from fedgen.tables.survey.codes import MAX_CODES, may_hold_codes
from fedgen.tables.survey.histogram import coarse_edges, count_cells
from fedgen.tensors import Tensors, count_tensors
from fedgen.text.spellings import canonical

_MANY_ROWS, _NEARLY_ALL = 100, 0.9


class PooledQuery(Query[AnyReply], Generic[AnyReply]):
    """Its reply takes no heed of `min_count`, so it leaves only inside a masked total."""

    selection: ColumnSelection
    # A site puts forward all its categories, but only so many of a column's commonest numbers.
    max_numbers: PositiveInt

    def candidates(self, name: str, column: SiteColumn) -> Mapping[Any, int]:
        """The values that might be frequent over all sites, with their rows here."""
        kind = self.selection.kinds[name]
        if kind.is_identifier:
            return {}
        if not kind.is_ordered:
            texts = {str(text): rows for text, rows in column.cells.value_counts().items() if rows}
            # Names stay at the site even if the run calls them categories.
            are_names = len(texts) >= max(_MANY_ROWS, _NEARLY_ALL * sum(texts.values()))
            # So do columns that are joined until most rows stand alone, however small the site.
            alone = sum(rows == 1 for rows in texts.values())
            are_rows = self.selection.joins_columns(name) and 2 * alone > sum(texts.values())
            return {} if are_names or are_rows else texts
        values, rows = np.unique(column.sorted_numbers() + 0.0, return_counts=True)
        most = MAX_CODES if may_hold_codes(name, kind, rows) else self.max_numbers
        commonest = np.argsort(-rows, kind="stable")[:most]
        return dict(zip(values[commonest].tolist(), rows[commonest].tolist(), strict=True))


def steps_of(kind: Kind) -> tuple[float, ...]:
    return tuple(dict.fromkeys([*kind.ordered.steps, kind.ordered.finest_step]))


class Census(Reply):
    # For each column: filled cells, empty cells, candidate values, and 1 if the site tells apart
    # two spellings of one value, such as 250 and 250.0.
    counts: Annotated[Tensors, OnlyInTotal()]
    # For each numeric column, a vote for one of its steps, and the rows between `coarse_edges`.
    steps: Annotated[Tensors, OnlyInTotal()]
    histograms: Annotated[Tensors, OnlyInTotal()]


class ValueCensus(PooledQuery[Census]):
    def zero(self) -> Census:
        kinds = self.selection.kinds
        cells = {
            name: len(coarse_edges(kind)) - 1 for name, kind in kinds.items() if kind.is_ordered
        }
        return Census(
            counts=count_tensors(dict.fromkeys(kinds, (0, 0, 0, 0))),
            steps=count_tensors({name: np.zeros(len(steps_of(kinds[name]))) for name in cells}),
            histograms=count_tensors({name: np.zeros(size) for name, size in cells.items()}),
        )

    def answer(self, site: Site) -> Census:
        counts, steps, histograms = {}, {}, {}
        for name, column in self.selection.for_survey(site).items():
            kind, values = self.selection.kinds[name], self.candidates(name, column)
            filled = int(column.cells.notna().sum())
            has_twins = not kind.is_ordered and len({canonical(str(v)) for v in values}) < len(
                values
            )
            counts[name] = filled, len(column.cells) - filled, len(values), has_twins
            if kind.is_ordered:
                numbers = column.sorted_numbers()
                steps[name] = np.array(steps_of(kind)) == step_of(
                    numbers, kind, site.policy.min_count
                )
                histograms[name] = count_cells(column.for_ranges(), coarse_edges(kind))
        return Census(
            counts=count_tensors(counts),
            steps=count_tensors(steps),
            histograms=count_tensors(histograms),
        )


QUERY = ValueCensus
