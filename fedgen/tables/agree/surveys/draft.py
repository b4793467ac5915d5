"""One column at the coordinator, while the sites' replies narrow it down."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedgen.errors import FedgenError
from fedgen.tables.agree.declared import Declared
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.surveys.notices import Notices
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn, PlaceholderColumn
from fedgen.tables.kinds import EMPTY
from fedgen.tables.kinds.category import Listed
from fedgen.tables.queries.frequent_values import ColumnValues
from fedgen.tables.queries.remaining_rows import AgreedSoFar
from fedgen.tables.survey.bins import Bin, choose_spikes, gaps, make_bins
from fedgen.tables.survey.codes import lie_among, look_like_codes
from fedgen.tables.survey.sketch import Sketch
from fedgen.tables.survey.tails import with_tails
from fedgen.text.identifiers import header_marks_code
from fedgen.text.rounding import common_step, on_grid
from fedgen.text.spellings import other_spellings, shared_spellings

MAX_CATEGORIES = 10_000
# A numeric target whose few frequent values cover this share of the rows has those as classes.
_CLASS_COVERAGE = 0.9
_MAX_NUMERIC_CLASSES = 50
# The lengths, in steps, of a scale that may be extended by one step. A shorter one may hold codes,
# and on a longer one a step makes no difference.
_MIN_SCALE, _MAX_SCALE = 12, 200
# In units of `min_count`. A bound is a round number a few rows further in than it must be.
_ROWS_PAST_A_BOUND = 2


class Found(NamedTuple):
    """What a survey's first step tells of a column: the last fields of its `Draft`."""

    answers: list[ColumnValues]
    filled: int
    missing: int
    # The rows whose value is frequent, but stays at its site since it may be one person's.
    doubtful: int


class OtherRows(NamedTuple):
    """All sites' rows that hold none of a column's agreed values."""

    rows: int
    beyond_bounds: list[int]  # below, and above
    sketches: list[Sketch]
    # The deviation of the noise in a count, and the ranges in which it has hidden any rows.
    noise: float = 0.0
    holes: Sequence[tuple[float, float]] = ()


@dataclass
class Draft:
    name: str
    header: Agreed
    declared: Declared
    is_target: bool
    # Each site's, or under secure aggregation those of all sites together.
    answers: list[ColumnValues]
    filled: int
    missing: int
    doubtful: int

    def __post_init__(self) -> None:
        self.is_numeric = self.header.kind.is_ordered
        frequent = self._frequent()
        self.step = 0.0
        self.bounds: tuple[float, float] | None = None
        # Whether the column holds the agreed values and nothing else.
        self.is_closed = False
        self.values: dict[Any, float]
        # Its frequent values, if they look like codes and not like amounts.
        self._codes: dict[float, float] = {}
        if self.declared.values is not None:
            self.values = {value: frequent[value] for value in self.declared.values}
        elif self.is_numeric:
            self.step = self._step()
            self.bounds = self._bounds([value for value in frequent if self.declared.allows(value)])
            self.values = self._spikes(frequent)
        else:
            self.values = dict(sorted(frequent.items()))
        if len(self.values) > MAX_CATEGORIES:
            raise FedgenError(
                f"The column {self.name!r} has {len(self.values):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Give it `kind: id` in data.columns, or raise data.min_count."
            )

    def _frequent(self) -> Counter[Any]:
        sites: list[dict[Any, int]] = [dict(answer.frequent) for answer in self.answers]
        spelling = {}
        if self.declared.values is not None:
            spelling = other_spellings(
                (str(text) for named in sites for text in named), self.declared.values
            )
        elif not self.is_numeric:
            spelling = shared_spellings(sites)
        frequent: Counter[Any] = Counter()
        for named in sites:
            for value, rows in named.items():
                frequent[spelling.get(value, value)] += rows
        return frequent

    def _spikes(self, frequent: Mapping[float, float]) -> dict[float, float]:
        frequent = {value: rows for value, rows in frequent.items() if self.declared.allows(value)}
        self.is_closed = self.is_target and self._are_classes(list(frequent.values()))
        if self.is_closed:
            return dict(sorted(frequent.items()))
        if self.header.kind.is_whole and (
            (header_marks_code(self.name) and len(frequent) > 1)
            or look_like_codes(frequent, self.filled, self.step)
        ):
            self._codes = dict(sorted(frequent.items()))
        low, high = self.bounds or (0, 0)
        points = (high - low) / self.step + 1 if self.step else math.inf
        return choose_spikes(frequent, self.filled, points)

    def _are_classes(self, counts: list[float]) -> bool:
        if not 1 < len(counts) <= _MAX_NUMERIC_CLASSES:
            return False
        # The zeros of an amount cover most rows too, but its other values are many and rare.
        rare = self.filled - sum(counts)
        is_amount = not self.header.few_values and rare > sum(counts) - max(counts)
        return not is_amount and sum(counts) >= _CLASS_COVERAGE * self.filled

    def _step(self) -> float:
        steps = [answer.step for answer in self.answers if answer.step is not None]
        return common_step(steps) if steps else self.header.kind.ordered.finest_step

    def _bounds(self, frequent: list[float]) -> tuple[float, float] | None:
        ends = [end for answer in self.answers for end in answer.bounds or ()]
        return self.declared.bounds_around([*frequent, *ends], self.step)

    @property
    def holds_codes(self) -> bool:
        """Whether samples can hold only agreed values, and nothing between them."""
        kind = self.header.kind
        is_code = kind.is_category or (kind.is_whole and header_marks_code(self.name))
        return is_code and self.declared.values is None

    def follow_tails(self, rest: OtherRows, min_count: int) -> OtherRows:
        """Moves the bounds outwards, with the ends of the sketches."""
        # Noisy counts have no trimmed ends to measure from.
        if self.bounds is None or self.is_closed or not rest.sketches or rest.noise:
            return rest
        limits = [end for end in (self.declared.low, self.declared.high) if end is not None]
        if (highest := self.header.kind.ordered.highest(self.step or 1)) is not None:
            limits.append(highest)
        stops = [*self.values, *limits]
        sketches = [with_tails(sketch, stops, self.step, min_count) for sketch in rest.sketches]
        before = self.bounds
        ends = [*before, *(edge for sketch in sketches for edge in sketch.edges)]
        self.bounds = min(ends), max(ends)
        sides = zip(rest.beyond_bounds, before, self.bounds, strict=True)
        return OtherRows(rest.rows, [rows * (old == new) for rows, old, new in sides], sketches)

    def so_far(self, edges: list[float] | None = None) -> AgreedSoFar:
        return AgreedSoFar(
            values=list(self.values),
            step=self.step,
            bounds=self.bounds,
            is_declared=(self.declared.low is not None, self.declared.high is not None),
            edges=edges,
        )

    def column(self, rest: OtherRows, min_count: int, notices: Notices) -> Column:
        name, kind = self.name, self.header.kind
        # Noisy counts place a group of rows only within a range, though it has one code.
        are_codes = bool(self._codes and not rest.noise) and (
            header_marks_code(name) or lie_among(rest.sketches, self._codes)
        )
        if are_codes:
            self.values, self.is_closed = self._codes, True
            rest = rest._replace(rows=round(self.filled - sum(self._codes.values())))
        rows, suppressed = self.filled + self.missing, rest.rows
        # Sites do not count a value that few of their rows hold, so those are shared out evenly.
        spare = (self.filled - suppressed - sum(self.values.values())) / max(1, len(self.values))
        values = {value: max(0.5, round(count + spare, 1)) for value, count in self.values.items()}
        if kind.is_identifier or (kind.is_category and not values):
            notices.placeholders(name, is_identifier=kind.is_identifier)
            return PlaceholderColumn(name=name, counts=(self.filled, self.missing))
        if kind.is_empty:
            notices.empty(name)
        if isinstance(kind, Listed):
            notices.suppressed(name, suppressed / rows)
            notices.cases(name, values if len(self.answers) > 1 else ())
            counts = (*values.values(), self.missing, suppressed)
            return CategoryColumn(name=name, kind=kind, values=tuple(values), counts=counts)
        if self.bounds is None:
            notices.withheld(name, self.filled / rows)
            return CategoryColumn(name=name, kind=EMPTY, values=(), counts=(rows, 0))

        sketches = [] if self.is_closed else rest.sketches
        if not sketches and not values:
            sketches = [Sketch(edges=list(self.bounds), counts=[max(1, self.filled)])]
        bins = make_bins(values, sketches, self.bounds, self.step, rest.noise, rest.holes)
        if not sketches and not self.is_closed:
            inside = suppressed - sum(rest.beyond_bounds)
            bins = sorted([*bins, *self._declared_ends(bins, inside)])
        moved = self._moved(bins, rest)
        next_steps = list(self._next_steps(bins, rest, min_count))
        if bins[0].low == bins[-1].high:
            notices.constant(name, moved / rows)
        elif are_codes:
            notices.suppressed(name, moved / rows)
        else:
            moved -= sum(one.rows for one in next_steps)
            notices.moved(
                name, moved / rows, is_usual=moved <= self._rows_in_tails(rest, min_count)
            )
        bins = sorted([*bins, *next_steps])
        scale = max(1, self.filled) / sum(one.rows for one in bins)
        return NumberColumn(
            name=name,
            kind=kind.ordered,
            lows=tuple(one.low for one in bins),
            highs=tuple(one.high for one in bins),
            step=self.step,
            holds_codes=are_codes,
            counts=(*(max(0.1, round(one.rows * scale, 1)) for one in bins), self.missing),
        )

    def _declared_ends(self, bins: list[Bin], rows: int) -> list[Bin]:
        """Room out to the declared bounds, for `rows` that are too few at any site to place."""
        assert self.bounds is not None
        ends = [
            (low, high)
            for low, high in gaps([(one.low, one.high) for one in bins], self.bounds, self.step)
            if (high < bins[0].low and self.declared.low is not None)
            or (low > bins[-1].high and self.declared.high is not None)
        ]
        return [Bin(low, high, rows / len(ends)) for low, high in ends if rows > 0]

    def _next_steps(self, bins: list[Bin], rest: OtherRows, min_count: int) -> Iterator[Bin]:
        """Extend a short scale by one step if the sites together have enough rows past its end."""
        assert self.bounds is not None
        low, high = self.bounds
        if self.is_closed or not _MIN_SCALE * self.step < high - low <= _MAX_SCALE * self.step:
            return
        outside = on_grid(np.array([low - self.step, high + self.step]), self.step).tolist()
        adjoins = (bins[0].low == low, bins[-1].high == high)
        for side, value in enumerate(outside):
            rows = rest.beyond_bounds[side]
            if rows >= min_count and adjoins[side] and self.declared.allows(value):
                yield Bin(value, value, rows)

    def _rows_in_tails(self, rest: OtherRows, min_count: int) -> int:
        """Returns about the most rows that lie past the bounds of a clean column."""
        return 2 * _ROWS_PAST_A_BOUND * min_count * len(rest.sketches)

    def _moved(self, bins: list[Bin], rest: OtherRows) -> float:
        """About how many rows lie in no bin."""
        in_ranges = sum(one.rows for one in bins if one.low not in self.values)
        if not in_ranges:
            return rest.rows
        sketched = sum(sum(sketch.counts) for sketch in rest.sketches)
        return max(sketched - in_ranges, sum(rest.beyond_bounds))
