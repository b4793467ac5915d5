"""The survey for `privacy=dp`: three exchanges of noisy counts, which also settle the kinds."""

from collections.abc import Mapping

import numpy as np

from fedgen.privacy.budget import SHARES, noise_in_total
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.surveys.draft import Draft, Found, OtherRows
from fedgen.tables.agree.surveys.noisy_column import NoisyColumn
from fedgen.tables.agree.surveys.notices import NoisyNotices, Notices
from fedgen.tables.agree.surveys.survey import Survey
from fedgen.tables.kinds import EMPTY
from fedgen.tables.queries.noisy_histograms import SHARES_BY_PASS, NoisyHistograms, Pass
from fedgen.tables.read import ColumnSpec


class NoisySurvey(Survey):
    def __init__(self, federation: Federation, specs: Mapping[str, ColumnSpec | None]) -> None:
        super().__init__(federation)
        self._columns = {name: NoisyColumn.of(name, spec) for name, spec in specs.items()}

    def count(self) -> dict[str, Agreed]:
        """Makes all exchanges, since each may still change a kind. Returns the kinds."""
        columns = list(self._columns.values())
        unsure = [column for column in columns if column.needs_vote]
        worded = [column for column in columns if column.kind is None or column.is_category]
        counts, noise = self._ask("kinds", unsure, worded)
        for column in columns:
            column.elect(counts.get(column.name), noise)

        ordered = [column for column in columns if column.bins is not None]
        worded = [column for column in columns if column.is_category or column.has_words]
        counts, noise = self._ask("coarse", ordered, worded)
        for column in ordered:
            column.close_in(counts[column.name], noise, self._noise("fine", len(columns)))

        filled = [column for column in columns if not column.is_empty]
        counts, noise = self._ask("fine", filled, [])
        for column in filled:
            column.settle(counts[column.name], noise)
            if self._federation.settings.partition.name == "files":
                column.drop_doubtful_values()
        return {column.name: Agreed(column.kind or EMPTY, None, False) for column in columns}

    def frequent_values(self) -> dict[str, Found]:
        rows = sum(client.rows for client in self._federation.clients)
        return {name: column.found(rows) for name, column in self._columns.items()}

    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        return {draft.name: self._columns[draft.name].other_rows(draft.values) for draft in drafts}

    def notices(self) -> Notices:
        floor = f"privacy.epsilon={self._federation.settings.privacy.epsilon:g}"
        return NoisyNotices(floor, enough_rows=f"enough rows for {floor}")

    def _ask(
        self, which: Pass, counted: list[NoisyColumn], searched: list[NoisyColumn]
    ) -> tuple[dict[str, np.ndarray], float]:
        """Returns the histograms and their noise. Values that pass the threshold join a column."""
        query = NoisyHistograms(
            which=which,
            counted={column.name: column.grouping() for column in counted},
            searched={column.name: column.search() for column in searched},
        )
        total = self._federation.total(query, query.zero(), everyone=True)
        for column in searched:
            for client, reply in total.by_client.items():
                holders = 2 if self._federation.identities[client.name].is_known else 1
                column.holders.update(dict.fromkeys(reply.values.get(column.name, ()), holders))
            column.values = sorted({*column.values, *column.holders})
        scale = len(counted) ** 0.5
        counts = {name: scale * cells.numpy() for name, cells in total.sum.counts.items()}
        return counts, self._noise(which, len(counted))

    def _noise(self, which: Pass, histograms: int) -> float:
        share, sites = SHARES[SHARES_BY_PASS[which][0]], len(self._federation.clients)
        return noise_in_total(share, self._federation.settings, sites) * histograms**0.5
