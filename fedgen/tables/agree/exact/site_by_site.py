"""The survey for plain aggregation. Each reply is readable, so each site keeps to `min_count`."""

from fedgen.protocol.federation import Federation
from fedgen.tables.agree.exact.draft import Draft, Found, OtherRows
from fedgen.tables.agree.exact.tails import MAX_EXCHANGES
from fedgen.tables.queries.frequent_values import FrequentValues
from fedgen.tables.queries.remaining_rows import RemainingRows
from fedgen.tables.queries.tail_counts import ColumnCuts, TailCounts
from fedgen.tables.site_table import ColumnSelection


class SiteBySiteSurvey:
    def __init__(self, federation: Federation, selection: ColumnSelection) -> None:
        self._federation, self._selection = federation, selection
        self._data = federation.settings.data

    def frequent_values(self) -> dict[str, Found]:
        query = FrequentValues(selection=self._selection)
        total, found = self._federation.total(query, query.zero(), everyone=True), {}
        for name in self._selection.kinds:
            filled, missing, large_sites = total.sum.counts[name].tolist()
            answers = [reply.columns[name] for reply in total.by_client.values()]
            found[name] = Found(answers, filled, missing, large_sites > 0)
        return found

    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        if not self._data.hide_tails and self._data.min_count > 1:
            self._follow_tails(drafts)
        columns = {draft.name: draft.so_far() for draft in drafts}
        query = RemainingRows(selection=self._selection, columns=columns)
        total, others = self._federation.total(query, query.zero(), everyone=True), {}
        for name in columns:
            rows, *beyond = total.sum.counts[name].tolist()
            sketches = (reply.sketches.get(name) for reply in total.by_client.values())
            others[name] = OtherRows(rows, beyond, list(filter(None, sketches)))
        return others

    def _follow_tails(self, drafts: list[Draft]) -> None:
        searches = [(draft, search) for draft in drafts if (search := draft.tail_search())]
        for _ in range(MAX_EXCHANGES):
            columns = {
                draft.name: ColumnCuts(step=draft.step, cuts=cuts)
                for draft, search in searches
                if any(cuts := search.cuts())
            }
            if not columns:
                return
            query = TailCounts(selection=self._selection.only(columns), columns=columns)
            counts = self._federation.total(query, query.zero(), everyone=True).sum.counts
            for draft, search in searches:
                if draft.name in counts:
                    search.advance(counts[draft.name].tolist(), self._data.min_count)
                    draft.bounds = search.bounds()
                    draft.cuts = sorted(search.passed[0]), sorted(search.passed[1])
