"""One column's kind, values and histogram, while noisy counts narrow them down."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import compress, pairwise
from typing import Self

import numpy as np

from fedgen.progress import log
from fedgen.tables.agree.declared import Declared
from fedgen.tables.agree.single_site import may_be_one_persons
from fedgen.tables.agree.surveys.draft import Found, OtherRows
from fedgen.tables.kinds import CATEGORY, EMPTY, INTEGER, Kind, OrderedKind
from fedgen.tables.person.signs import FEW_VALUES
from fedgen.tables.queries.frequent_values import ColumnValues
from fedgen.tables.queries.noisy_histograms import Grouping
from fedgen.tables.read import ColumnSpec
from fedgen.tables.read.cell_by_cell import BALLOT
from fedgen.tables.survey.noisy_bins import confirmed, occupied, public_bins, split, value_ranges
from fedgen.tables.survey.sketch import Sketch
from fedgen.text.rounding import on_grid

# A count of this many deviations of its noise is taken to be real.
_SURE = 3
# A wrong kind costs more than a wrong count, and each column has twenty ways to get one.
_SURE_VOTE = 4
_STRAY_SHARE = 0.005
# Fewer words than this share among numbers are taken for mistakes.
_TEXT_SHARE = 0.05
# With this share of its rows in values that did not pass the threshold, a column has many values.
_MANY_RARE = 0.25


@dataclass
class NoisyColumn:
    name: str
    # None until the sites have voted.
    kind: Kind | None
    declared: Declared
    step: float = 1.0
    # Among its numbers or dates. It is a category if some of those prove frequent too.
    has_words: bool = False
    values: list[str] = field(default_factory=list)
    # For each value that a site has named, the people who are known to hold it.
    holders: Counter[str] = field(default_factory=Counter)
    bins: np.ndarray | None = None
    # After the coarse pass: the public bin that each bin is a piece of.
    parents: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # The latest noisy counts of its bins or values, and their deviation.
    counts: np.ndarray | None = None
    noise: float = 0.0
    missing: float = 0.0
    suppressed: float = 0.0

    @classmethod
    def of(cls, name: str, spec: ColumnSpec | None) -> Self:
        declared, kind = Declared.of(spec), spec.read_as if spec else None
        column = cls(name, kind, declared, values=list(declared.values or ()))
        if isinstance(kind, OrderedKind):
            column.step = kind.declared_step(declared.low, declared.high)
        return column

    @property
    def needs_vote(self) -> bool:
        return self.kind is None or (isinstance(self.kind, OrderedKind) and self.kind.needs_vote)

    @property
    def is_category(self) -> bool:
        return self.kind is not None and self.kind.is_category

    @property
    def is_empty(self) -> bool:
        return self.kind is not None and self.kind.is_empty

    def grouping(self) -> Grouping:
        if self.bins is not None:  # As in encoding, a number in no bin goes to the nearest.
            cuts = np.floor((self.bins[:-1, 1] - 1 + self.bins[1:, 0]) / 2) + 1
            return Grouping(kind=self.kind, step=self.step, cuts=cuts.tolist())
        return Grouping(kind=self.kind if self.is_category else None, values=self.values)

    def search(self) -> Grouping:
        return Grouping(kind=CATEGORY if self.kind else None, values=self.values)

    def elect(self, votes: np.ndarray | None, noise: float) -> None:
        if votes is not None:
            self.kind, self.step, self.has_words = _elected(votes, noise, self.kind)
        if isinstance(self.kind, OrderedKind):
            self.bins = public_bins(self.kind, self.step, self.declared.low, self.declared.high)

    def close_in(self, counts: np.ndarray, noise: float, next_noise: float) -> None:
        assert self.bins is not None
        if self.has_words and any(character.isdigit() for character in "".join(self.values)):
            self.kind, self.bins = CATEGORY, None
            return
        if self.has_words:
            log.warning(
                "%r has words among its values, and they count as missing. If it is a category, "
                "declare that in data.columns.",
                self.name,
            )
        if not (is_kept := occupied(counts[:-2], noise)).any():
            self.kind, self.bins = EMPTY, None
            return
        self.counts, self.noise = counts[:-2][is_kept], noise
        self.bins, self.parents = split(self.bins[is_kept], self.counts, next_noise)

    def settle(self, counts: np.ndarray, noise: float) -> None:
        self.missing, self.suppressed = (
            float(n) if n > _SURE * noise else 0.0 for n in counts[-2:]
        )
        if self.bins is None:
            self.counts = counts[:-2].clip(min=noise / 4)
            return
        assert self.counts is not None
        rows = confirmed(counts[:-2], noise, self.parents, self.counts, self.noise)
        if not rows.any():
            self.kind, self.bins = EMPTY, None
            return
        self.bins, self.counts, self.noise = self.bins[rows > 0], rows[rows > 0], noise

    def drop_doubtful_values(self) -> None:
        """Noise hides one row, and not a person whom nobody knows to have a hundred."""
        if self.bins is not None or self.counts is None or not self.values:
            return
        rows = self.counts.sum() + self.suppressed
        values = len(self.values) + (FEW_VALUES if self.suppressed > _MANY_RARE * rows else 0)
        is_kept = [
            not may_be_one_persons(holders=self.holders[v], values=values, share=0, is_number=False)
            for v in self.values
        ]
        self.suppressed += float(self.counts[np.logical_not(is_kept)].sum())
        self.values, self.counts = list(compress(self.values, is_kept)), self.counts[is_kept]

    def found(self, rows: int) -> Found:
        """A bin of one step is a value. `rows` are those of all sites."""
        if self.is_empty or self.counts is None:
            return Found([ColumnValues()], 0, rows, 0)
        counts, missing = [math.ceil(count) for count in self.counts], round(self.missing)
        if self.bins is None:
            # A few values among many rare ones would misrepresent the column.
            is_shown = sum(counts) > self.suppressed / 4
            values = ColumnValues(
                frequent=[*zip(self.values, counts, strict=True)] if is_shown else []
            )
            return Found([values], sum(counts) + round(self.suppressed), missing, 0)
        ranges = value_ranges(self.bins, self.step)
        frequent = [(low, n) for (low, high), n in zip(ranges, counts, strict=True) if low == high]
        bounds = ranges[0][0], ranges[-1][1]
        values = ColumnValues(frequent=list(frequent), step=self.step, bounds=bounds)
        return Found([values], sum(counts), missing, 0)

    def other_rows(self, agreed: Collection[float]) -> OtherRows:
        if self.bins is None or self.counts is None:
            return OtherRows(round(self.suppressed), [0, 0], [])
        ranges = value_ranges(self.bins, self.step)
        sketches = [
            Sketch(edges=[low, high], counts=[math.ceil(count)])
            for (low, high), count in zip(ranges, self.counts, strict=True)
            if low < high or low not in agreed
        ]
        between = [
            (end + self.step, start - self.step) for (_, end), (start, _) in pairwise(ranges)
        ]
        holes = [(low, high) for low, high in on_grid(np.array(between), self.step) if low <= high]
        rows = sum(sketch.counts[0] for sketch in sketches)
        return OtherRows(rows, [0, 0], sketches, self.noise, holes)


def _elected(counts: np.ndarray, noise: float, declared: Kind | None) -> tuple[Kind, float, bool]:
    """Returns the kind that most cells vote for, with the finest step that is surely in use.

    The last result says whether many cells are words, though most are not.
    """
    votes = {
        (kind, step): count
        for (kind, step), count in zip(BALLOT, counts, strict=True)
        if not kind.is_empty and declared in (None, kind, kind.widest)
    }
    winner = max(votes, key=votes.__getitem__)
    if declared is None and votes[winner] < _SURE * noise:
        return EMPTY, 0.0, False
    least = max(_SURE_VOTE * noise, _STRAY_SHARE * votes[winner])
    sure = {choice: count for choice, count in votes.items() if count > least or choice == winner}
    words = sure.pop((CATEGORY, 0), 0)
    if words > max(0, sum(sure.values())):
        return CATEGORY, 0.0, False
    widest = max(sure, key=sure.__getitem__)[0].widest
    alike = {(kind, step): n for (kind, step), n in sure.items() if step and kind.widest == widest}
    kind, step = min(alike, key=lambda choice: choice[1], default=(INTEGER, 1))
    # Steps of ten or more need a clear majority, since the noise may hide the numbers between.
    if kind.is_whole and least > _TEXT_SHARE * sum(alike.values()):
        step = 1
    # Under 24 hours, a duration votes like a time of day.
    if any(voted == widest for voted, _ in alike):
        kind = widest
    return declared or kind, step, words > _TEXT_SHARE * abs(sum(sure.values()))
