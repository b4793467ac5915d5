"""How strongly dates depend on the weekday, month and so on. It tells no date and no weekday."""

from typing import Annotated

import numpy as np
import pandas as pd

from fedgen.protocol.guards import NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.recodings.calendar import PARTS, Part, codes_of
from fedgen.tables.site_table import ColumnSelection
from fedgen.tensors import Tensors, count_tensors
from fedgen.text.dates import DAY

# Dates are compared with an even spread within ranges that are a little wider than their bins.
_MAX_RANGES, _ROWS_PER_RANGE = 20, 30
_EVEN_POINTS = 20_000
# A date with this share of the rows, such as an open end, has a bin of its own.
_SPIKE_SHARE = 0.05


class Evidence(Reply):
    # By column, a row for each of `PARTS`: Pearson's chi-square, its degrees of freedom, the rows,
    # and how many of them have a part that is too rare to leave the site.
    counts: Annotated[Tensors, NoValue("test statistics")]


class CalendarEvidence(Query[Evidence]):
    selection: ColumnSelection

    def zero(self) -> Evidence:
        zeros = np.zeros((len(PARTS), 4))
        return Evidence(counts=count_tensors(dict.fromkeys(self.selection.kinds, zeros)))

    def answer(self, site: Site) -> Evidence:
        statistics, min_count = self.zero().counts, site.policy.min_count
        for name, column in self.selection.for_survey(site).items():
            seconds = _without_spikes(column.sorted_numbers(), min_count)
            if len(seconds) >= 2 * min_count:
                even, least = _evenly_spread(seconds), 1 if site.policy.is_secure else min_count
                rows = [_compared(seconds, even, part, least) for part in PARTS]
                statistics |= count_tensors({name: rows})
        return Evidence(counts=statistics)


def _without_spikes(seconds: np.ndarray, min_count: int) -> np.ndarray:
    values, counts = np.unique(seconds, return_counts=True)
    is_spike = counts >= max(min_count, _SPIKE_SHARE * len(seconds))
    return seconds[~np.isin(seconds, values[is_spike])]


def _evenly_spread(seconds: np.ndarray) -> np.ndarray:
    ranges = np.clip(len(seconds) // _ROWS_PER_RANGE, 1, _MAX_RANGES)
    edges = np.quantile(seconds, np.linspace(0, 1, ranges + 1))
    even = np.interp(np.linspace(0, ranges, _EVEN_POINTS), np.arange(ranges + 1), edges)
    return even if (seconds % DAY).any() else (even / DAY).round() * DAY


def _compared(seconds: np.ndarray, even: np.ndarray, part: Part, min_count: int) -> list[int]:
    found, expected = (
        np.bincount(codes_of(pd.Series(times.astype("datetime64[s]")), part), minlength=31)
        for times in (seconds, even)
    )
    is_possible = found + expected > 0
    # One row in an unlikely cell is no evidence.
    expected = (expected * len(seconds) / len(even)).clip(min=0.5)
    chi_square = ((found - expected) ** 2 / expected)[is_possible].sum()
    # A time of day is a number, which gets bins and so needs no frequent value.
    rare = 0 if part == "time of day" else found[found < min_count].sum()
    return [round(chi_square), is_possible.sum() - 1, len(seconds), rare]


QUERY = CalendarEvidence
