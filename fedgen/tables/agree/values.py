"""The recodings that let a model learn values as people record them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from fedgen.protocol.federation import Federation
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.styles import agreed_orders
from fedgen.tables.agree.surveys.exact import survey_of
from fedgen.tables.kinds import CATEGORY, DATE
from fedgen.tables.queries.calendar_evidence import CalendarEvidence
from fedgen.tables.queries.value_order import ValueOrder
from fedgen.tables.recodings.calendar import PARTS, Calendar, Part
from fedgen.tables.recodings.last_digits import LastDigits
from fedgen.tables.recodings.marks import Marks
from fedgen.tables.recodings.stored import AnyRecoding
from fedgen.tables.recodings.tag_set import TagSet
from fedgen.tables.site_table import ColumnSelection

# The tags that get a column each. With more than that, a cell has this many places for the rest.
_MAX_TAGS, _PLACES_FOR_OTHERS = 50, 5
# A part of the calendar is learned if its chi-square lies this many deviations above chance,
# and by this much a row. Few of those rows may have a weekday, say, that no site can name.
_SURE, _MIN_EFFECT, _MAX_RARE_SHARE = 4, 0.01, 0.1


def with_value_recodings(
    federation: Federation,
    agreed: Mapping[str, Agreed],
    rules: Sequence[AnyRecoding],
    target: str | None,
) -> list[AnyRecoding]:
    """Samples pass them from last to first: dates move before rules hold, and text comes last."""
    written = [
        (Marks if header.has_marks else LastDigits)(column=name)
        for name, header in agreed.items()
        if header.has_marks or header.is_long
    ]
    # A target's cells stay whole, since they are its classes.
    sets = {
        name: header.form or ""
        for name, header in agreed.items()
        if header.is_set and name != target
    }
    computed = {name for rule in rules for name in rule.removed}
    dates = [
        name for name, header in agreed.items() if header.kind.is_date and name not in computed
    ]
    return [*written, *_tag_sets(federation, sets), *rules, *_calendars(federation, dates)]


def _tag_sets(federation: Federation, separators: dict[str, str]) -> list[TagSet]:
    if not separators:
        return []
    selection = ColumnSelection(kinds=dict.fromkeys(separators, CATEGORY), separators=separators)
    tags, places = {}, {}
    for name, found in survey_of(federation, selection).frequent_values().items():
        rows = sum((Counter(dict(answer.frequent)) for answer in found.answers), Counter())
        if rows:
            tags[name] = tuple(sorted(str(tag) for tag, _ in rows.most_common(_MAX_TAGS)))
            places[name] = _PLACES_FOR_OTHERS if len(rows) > _MAX_TAGS else 1
    orders = agreed_orders(federation, ValueOrder(values=tags, separators=separators))
    return [
        TagSet(column=name, separator=separators[name], tags=orders[name], places=places[name])
        for name in tags
    ]


def _calendars(federation: Federation, dates: list[str]) -> list[Calendar]:
    if not dates:
        return []
    query = CalendarEvidence(selection=ColumnSelection(kinds=dict.fromkeys(dates, DATE)))
    statistics = federation.total(query, query.zero(), everyone=True).sum.counts
    found = {name: _telling_parts(statistics[name].numpy()) for name in dates}
    return [Calendar(column=name, parts=parts) for name, parts in found.items() if parts]


def _telling_parts(statistics: np.ndarray) -> tuple[Part, ...]:
    excess = {
        part: chi_square - freedom
        for part, (chi_square, freedom, rows, rare) in zip(PARTS, statistics, strict=True)
        if chi_square - freedom > max(_SURE * (2 * freedom) ** 0.5, _MIN_EFFECT * rows)
        and rare <= _MAX_RARE_SHARE * rows
    }
    # Over a few months, the weekdays alone make some days of the month more common.
    if excess.get("day of month", 0) < excess.get("weekday", 0):
        excess.pop("day of month", None)
    return tuple(excess)
