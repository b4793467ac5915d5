"""What a survey tells of each column, and the one way from there to its categories or bins."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from fedgen.protocol.federation import Federation
from fedgen.tables.agree.declared import Declared
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.single_site import report_lost_share
from fedgen.tables.agree.surveys.draft import Draft, Found, OtherRows
from fedgen.tables.agree.surveys.notices import Notices
from fedgen.tables.columns import Column
from fedgen.tables.read import ColumnSpec, column_key
from fedgen.tables.survey.tails import has_tails


class Survey(ABC):
    """A subclass only counts. Its counts carry their noise, which is zero if they are exact."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation

    @abstractmethod
    def frequent_values(self) -> dict[str, Found]:
        """Returns each column's values that may leave the sites."""

    @abstractmethod
    def other_rows(self, drafts: list[Draft]) -> dict[str, OtherRows]:
        """Returns where the rows lie that hold none of a draft's values."""

    def notices(self) -> Notices:
        floor = f"data.min_count={self._federation.min_count}"
        where = "" if self._federation.is_secure else " of one site"
        return Notices(floor, enough_rows=f"{floor} rows{where}")

    def columns(
        self,
        agreed: Mapping[str, Agreed],
        specs: Mapping[str, ColumnSpec],
        target: str | None,
        quiet: Collection[str] = (),
    ) -> tuple[list[Column], Notices]:
        """`specs` are by `column_key`. No notice is given of the `quiet` columns."""
        drafts = []
        for name, found in self.frequent_values().items():
            declared = Declared.of(specs.get(column_key(name)))
            drafts.append(Draft(name, agreed[name], declared, name == target, *found))
        for draft in drafts:
            if draft.holds_codes and draft.name not in quiet:
                report_lost_share(draft.name, draft.doubtful / max(1, draft.filled))
        others, min_count = self.other_rows(drafts), self._federation.min_count
        notices, unsaid, columns = self.notices(), self.notices(), []
        for draft in drafts:
            rest = others[draft.name]
            if has_tails(draft.filled, min_count) and not self._federation.settings.data.hide_tails:
                rest = draft.follow_tails(rest, min_count)
            columns.append(
                draft.column(rest, min_count, unsaid if draft.name in quiet else notices)
            )
        return columns, notices
