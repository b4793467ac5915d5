"""Each column's categories or bins, from exact counts."""

from collections.abc import Mapping

from fedgen.errors import FedgenError
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.declared import declared_specs
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.surveys.pooled import PooledSurvey
from fedgen.tables.agree.surveys.site_by_site import SiteBySiteSurvey
from fedgen.tables.agree.surveys.survey import Survey
from fedgen.tables.columns import Column
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.site_table import ColumnSelection


def survey_of(federation: Federation, selection: ColumnSelection) -> Survey:
    """`min_count` holds for whatever the coordinator can read: a total, or each site's reply."""
    if federation.is_secure:
        return PooledSurvey(federation, selection)
    return SiteBySiteSurvey(federation, selection)


def estimate_columns(
    federation: Federation,
    selection: ColumnSelection,
    agreed: Mapping[str, Agreed],
    target: str | None,
) -> list[Column]:
    # What the rules' own columns lack is for the rules to tell.
    quiet = {
        name
        for recoding in selection.recodings
        if isinstance(recoding, Combination | Difference)
        for name in recoding.added
    }
    survey = survey_of(federation, selection)
    columns, notices = survey.columns(agreed, declared_specs(federation), target, quiet)
    if not any(
        not column.kind.is_identifier and column.missing and column.name not in quiet
        for column in columns
    ):
        raise FedgenError(
            "No column is left to learn from: each is empty, an identifier, or has no value or "
            f"range that {notices.enough_rows} share. Add rows, or declare `values`, `min` and "
            "`max` in data.columns."
        )
    notices.show()
    return columns
