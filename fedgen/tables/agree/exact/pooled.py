"""The survey for secure aggregation. Only totals are readable, so `min_count` holds for those."""

from collections import Counter
from typing import Any

import numpy as np

from fedgen.errors import FedgenError
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.exact.bins import MAX_CODES
from fedgen.tables.agree.exact.draft import Draft, Found, OtherRows
from fedgen.tables.agree.exact.fingerprints import read_table
from fedgen.tables.agree.exact.histogram import Histogram, coarse_edges
from fedgen.tables.agree.exact.tails import may_tell_tails
from fedgen.tables.queries.frequent_texts import FrequentTexts
from fedgen.tables.queries.frequent_values import ColumnValues
from fedgen.tables.queries.remaining_rows import RemainingRows
from fedgen.tables.queries.value_census import ValueCensus
from fedgen.tables.queries.value_fingerprints import MAX_CAPACITY, ValueFingerprints
from fedgen.tables.read.columns import ORDERED
from fedgen.tables.schema.rounding import STEPS, common_step, on_grid
from fedgen.tables.site_table import ColumnSelection

# The numbers that all sites together put forward as frequent, and the fewest for one column.
_ALL_NUMBERS, _MIN_NUMBERS = 150_000, 30
# Exchanges of histograms: in all, and once every column's rows are located.
_MAX_EXCHANGES, _MAX_REFINEMENTS = 12, 3


class PooledSurvey:
    def __init__(self, federation: Federation, selection: ColumnSelection) -> None:
        self._federation, self._selection = federation, selection
        self._histograms: dict[str, Histogram] = {}

    def frequent_values(self) -> dict[str, Found]:
        kinds, min_count = self._selection.kinds, self._federation.min_count
        lists = len(self._federation.clients) * sum(kind in ORDERED for kind in kinds.values())
        max_numbers = min(max(_ALL_NUMBERS // max(1, lists), _MIN_NUMBERS), MAX_CODES)
        census = self._total(ValueCensus, max_numbers=max_numbers)
        candidates = sum(int(counts[2]) for counts in census.counts.values())
        frequent, found = self._frequent(max_numbers, candidates), {}
        for name, kind in kinds.items():
            filled, missing, _, has_twins = census.counts[name].tolist()
            if kind in ORDERED:
                votes = zip(STEPS, census.steps[name], strict=True)
                steps = [step for step, sites in votes if sites]
                answers = [self._numbers(name, frequent[name], steps, census.histograms[name])]
            else:
                # Given together, two spellings stay two values. Given apart, they are merged.
                groups = [frequent[name]] if has_twins else [[pair] for pair in frequent[name]]
                answers = [ColumnValues(frequent=group) for group in groups]
            found[name] = Found(answers, filled, missing, may_tell_tails(filled, min_count))
        return found

    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        asked, rows = {draft.name: draft for draft in drafts}, dict[str, int]()
        edges = {
            name: own.finer_edges(asked[name].values) for name, own in self._histograms.items()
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
            rows |= {name: int(counts[0]) for name, counts in total.counts.items()}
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

    def _frequent(self, max_numbers: int, candidates: int) -> dict[str, list[tuple[Any, int]]]:
        """By column, the values that `min_count` rows of all sites hold. No other is asked for."""
        if candidates > MAX_CAPACITY:
            raise FedgenError(
                f"The sites hold {candidates:,} distinct values, counted site by site, and the "
                f"limit is {MAX_CAPACITY:,}. Give the widest columns `kind: id` in data.columns."
            )
        total = self._total(ValueFingerprints, max_numbers=max_numbers, capacity=candidates)
        entries = read_table(total.table[""].numpy())
        blocks = {
            key: e.blocks for key, e in entries.items() if e.rows >= self._federation.min_count
        }
        query = FrequentTexts(selection=self._selection, max_numbers=max_numbers, blocks=blocks)
        texts = self._federation.total(query, query.zero(), everyone=True).sum
        frequent: dict[str, list[tuple[Any, int]]] = {name: [] for name in self._selection.kinds}
        for (name, value), rows in sorted(query.values(texts, entries)):
            frequent[name].append((value, rows))
        return frequent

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
        own = histogram.bounds(
            draft.may_follow_tails and not self._federation.settings.data.hide_tails
        )
        draft.bounds = draft.declared.bounds_around([*draft.values, *(own or ())], draft.step)
        if draft.bounds is None:
            return OtherRows(rows, [0, 0], [])
        beyond = histogram.rows_beyond(*draft.bounds)
        if own is None:
            return OtherRows(rows, beyond, [])
        # A declared bound is public, so the tails may reach out to it.
        ends = np.where(draft.so_far().is_declared, draft.bounds, own).clip(*draft.bounds)
        return OtherRows(rows, beyond, [histogram.sketch(*ends.tolist())])

    def _total(self, query_type: Any, **fields: Any) -> Any:
        query = query_type(**{"selection": self._selection} | fields)
        return self._federation.total(query, query.zero(), everyone=True).sum
