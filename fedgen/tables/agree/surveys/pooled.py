"""The survey for secure aggregation. Only totals are readable, so `min_count` holds for those."""

from collections import Counter
from typing import Any

import numpy as np

from fedgen.errors import FedgenError
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.single_site import may_be_one_persons
from fedgen.tables.agree.surveys.draft import Draft, Found, OtherRows
from fedgen.tables.agree.surveys.survey import Survey
from fedgen.tables.queries.frequent_texts import FrequentTexts
from fedgen.tables.queries.frequent_values import ColumnValues
from fedgen.tables.queries.remaining_rows import RemainingRows
from fedgen.tables.queries.value_census import Census, ValueCensus, steps_of
from fedgen.tables.queries.value_fingerprints import MAX_CAPACITY, ValueFingerprints
from fedgen.tables.site_table import ColumnSelection
from fedgen.tables.survey.bins import MAX_NUMBERS
from fedgen.tables.survey.fingerprints import read_table
from fedgen.tables.survey.histogram import Histogram, coarse_edges
from fedgen.text.rounding import common_step, on_grid

# The numbers that all sites together put forward as frequent, and the fewest for one column.
_ALL_NUMBERS, _MIN_NUMBERS = 150_000, 30
# Exchanges of histograms: in all, and once every column's rows are located.
_MAX_EXCHANGES, _MAX_REFINEMENTS = 12, 3


class PooledSurvey(Survey):
    def __init__(self, federation: Federation, selection: ColumnSelection) -> None:
        super().__init__(federation)
        self._selection = selection
        self._histograms: dict[str, Histogram] = {}

    def frequent_values(self) -> dict[str, Found]:
        kinds = self._selection.kinds
        lists = len(self._federation.clients) * sum(kind.is_ordered for kind in kinds.values())
        max_numbers = min(max(_ALL_NUMBERS // max(1, lists), _MIN_NUMBERS), MAX_NUMBERS)
        census = self._total(ValueCensus, max_numbers=max_numbers)
        (frequent, doubtful), found = self._frequent(max_numbers, census), {}
        for name, kind in kinds.items():
            filled, missing, _, has_twins = census.counts[name].tolist()
            if kind.is_ordered:
                votes = zip(steps_of(kind), census.steps[name], strict=True)
                steps = [step for step, sites in votes if sites]
                answers = [self._numbers(name, frequent[name], steps, census.histograms[name])]
            else:
                # Given together, two spellings stay two values. Given apart, they are merged.
                groups = [frequent[name]] if has_twins else [[pair] for pair in frequent[name]]
                answers = [ColumnValues(frequent=group) for group in groups]
            found[name] = Found(answers, filled, missing, doubtful[name])
        return found

    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        asked, rows = {draft.name: draft for draft in drafts}, dict[str, int]()
        edges = {
            name: histogram.finer_edges(asked[name].values)
            for name, histogram in self._histograms.items()
        }
        refinements = 0
        for _ in range(_MAX_EXCHANGES):
            columns = {
                name: draft.so_far(edges[name].tolist() if name in edges else None)
                for name, draft in asked.items()
            }
            total = self._total(
                RemainingRows, selection=self._selection.only(asked), columns=columns
            )
            rows |= {name: int(count) for name, count in total.counts.items()}
            for name, counts in total.histograms.items():
                step, min_count = asked[name].step, self._federation.min_count
                self._histograms[name] = Histogram(edges[name], counts.numpy(), step, min_count)
            finer = {
                name: self._histograms[name].finer_edges(asked[name].values)
                for name in total.histograms
            }
            edges = {name: cuts for name, cuts in finer.items() if len(cuts) > len(edges[name])}
            asked = {name: asked[name] for name in edges}
            refinements += all(self._histograms[name].is_located for name in asked)
            if not asked or refinements == _MAX_REFINEMENTS:
                break
        return {draft.name: self._located(draft, rows[draft.name]) for draft in drafts}

    def _frequent(
        self, max_numbers: int, census: Census
    ) -> tuple[dict[str, list[tuple[Any, int]]], Counter[str]]:
        """By column: the values that may leave the sites, and the rows of `Found.doubtful`.

        No other value's text is asked for.
        """
        candidates = sum(int(counts[2]) for counts in census.counts.values())
        if candidates > MAX_CAPACITY:
            raise FedgenError(
                f"The sites hold {candidates:,} distinct values, counted site by site, and the "
                f"limit is {MAX_CAPACITY:,}. Give the widest columns `kind: id` in data.columns."
            )
        total = self._total(ValueFingerprints, max_numbers=max_numbers, capacity=candidates)
        entries = read_table(total.table[""].numpy())
        names, blocks, doubtful = list(self._selection.kinds), {}, Counter[str]()
        values = Counter(entry.column for entry in entries.values())
        for key, entry in entries.items():
            if entry.rows < self._federation.min_count:
                continue
            name = names[entry.column]
            if may_be_one_persons(
                holders=entry.holders,
                values=values[entry.column],
                share=entry.rows / int(census.counts[name][0]),
                is_number=self._selection.kinds[name].is_ordered,
            ):
                doubtful[name] += entry.rows
            else:
                blocks[key] = entry.blocks
        query = FrequentTexts(selection=self._selection, max_numbers=max_numbers, blocks=blocks)
        texts = self._federation.total(query, query.zero(), everyone=True).sum
        frequent: dict[str, list[tuple[Any, int]]] = {name: [] for name in self._selection.kinds}
        for (name, value), rows in sorted(query.values(texts, entries)):
            frequent[name].append((value, rows))
        return frequent, doubtful

    def _numbers(
        self, name: str, frequent: list[tuple[float, int]], steps: list[float], counts: Any
    ) -> ColumnValues:
        """Its bounds are only rough. `other_rows` replaces them."""
        step, rows = common_step(steps) if steps else None, Counter[float]()
        for value, count in frequent:
            rows[float(on_grid(np.array(value), step or 0))] += count
        edges = coarse_edges(self._selection.kinds[name])
        self._histograms[name] = Histogram(
            edges, counts.numpy(), step or 0, self._federation.min_count
        )
        bounds = self._histograms[name].span()
        return ColumnValues(frequent=list(rows.items()), step=step, bounds=bounds)

    def _located(self, draft: Draft, rows: int) -> OtherRows:
        """Sets the draft's final bounds, around its agreed values and its other rows."""
        if (histogram := self._histograms.get(draft.name)) is None:
            return OtherRows(rows, [0, 0], [])
        of_rest = histogram.bounds()
        draft.bounds = draft.declared.bounds_around([*draft.values, *(of_rest or ())], draft.step)
        if draft.bounds is None:
            return OtherRows(rows, [0, 0], [])
        beyond = histogram.rows_beyond(*draft.bounds)
        if of_rest is None:
            return OtherRows(rows, beyond, [])
        # A declared bound is public, so the tails may reach out to it.
        ends = np.where(draft.so_far().is_declared, draft.bounds, of_rest).clip(*draft.bounds)
        return OtherRows(rows, beyond, [histogram.sketch(*ends.tolist())])

    def _total(self, query_type: Any, **fields: Any) -> Any:
        query = query_type(**{"selection": self._selection} | fields)
        return self._federation.total(query, query.zero(), everyone=True).sum
