"""The survey for plain aggregation. Each reply is readable, so each site keeps to `min_count`."""

from collections import Counter

from fedgen.protocol.federation import Federation
from fedgen.tables.agree.single_site import may_be_one_persons
from fedgen.tables.agree.surveys.draft import Draft, Found, OtherRows
from fedgen.tables.agree.surveys.survey import Survey
from fedgen.tables.person.signs import FEW_VALUES
from fedgen.tables.queries.frequent_values import ColumnValues, FrequentValues
from fedgen.tables.queries.remaining_rows import RemainingRows
from fedgen.tables.site_table import ColumnSelection
from fedgen.text.spellings import canonical


class SiteBySiteSurvey(Survey):
    def __init__(self, federation: Federation, selection: ColumnSelection) -> None:
        super().__init__(federation)
        self._selection = selection

    def frequent_values(self) -> dict[str, Found]:
        query = FrequentValues(selection=self._selection)
        total, found = self._federation.total(query, query.zero(), everyone=True), {}
        for name, kind in self._selection.kinds.items():
            filled, missing = total.sum.counts[name].tolist()
            answers = [reply.columns[name] for reply in total.by_client.values()]
            answers, doubtful = _without_doubtful(answers, filled, kind.is_ordered)
            found[name] = Found(answers, filled, missing, doubtful)
        return found

    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        columns = {draft.name: draft.so_far() for draft in drafts}
        query = RemainingRows(selection=self._selection, columns=columns)
        total, others = self._federation.total(query, query.zero(), everyone=True), {}
        for name in columns:
            rows, beyond = int(total.sum.counts[name]), total.sum.beyond[name].tolist()
            sketches = (reply.sketches.get(name) for reply in total.by_client.values())
            others[name] = OtherRows(rows, beyond, list(filter(None, sketches)))
        return others


def _without_doubtful(
    answers: list[ColumnValues], filled: int, is_number: bool
) -> tuple[list[ColumnValues], int]:
    """Without the values that may be one person's, and the rows that hold those."""
    holders = Counter[str]()
    for answer in answers:
        holders.update({canonical(str(value)): answer.holders for value, _ in answer.frequent})
    values = max(len(holders), *((FEW_VALUES + 1) * answer.has_many_values for answer in answers))
    kept, doubtful = [], 0
    for answer in answers:
        frequent = []
        for value, rows in answer.frequent:
            held_by = holders[canonical(str(value))]
            if may_be_one_persons(
                holders=held_by, values=values, share=rows / filled, is_number=is_number
            ):
                doubtful += rows
            else:
                frequent.append((value, rows))
        kept.append(answer.model_copy(update={"frequent": frequent}))
    return kept, doubtful
