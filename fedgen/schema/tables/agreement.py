"""The server's side of agreeing on the columns. `summaries` answers its questions."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from fedgen.config.settings import DataSettings
from fedgen.data.tables import column_key, column_specs
from fedgen.data.tables.columns import find_column
from fedgen.data.tables.spellings import shared_spellings, twins
from fedgen.errors import FedgenError
from fedgen.schema.base import Ask, Json
from fedgen.schema.tables.bins import Bin, choose_spikes, gaps, make_bins
from fedgen.schema.tables.columns import CategoryColumn, Column, NumberColumn, PlaceholderColumn
from fedgen.schema.tables.declared import Declared
from fedgen.schema.tables.headers import Agreed, agree_headers
from fedgen.schema.tables.notices import Notices
from fedgen.schema.tables.rounding import common_step, finest_step, on_grid
from fedgen.schema.tables.sketch import Sketch
from fedgen.schema.tables.summaries import NUMERIC, Header, Rest, Values
from fedgen.schema.tables.tails import MAX_EXCHANGES, Tails, Walk, is_large

Part = TypeVar("Part", Header, Values, Tails, Rest)

MAX_CATEGORIES = 10_000
# A numeric target whose few frequent values cover this share of the rows has those as classes.
_CLASS_COVERAGE = 0.9
_MAX_NUMERIC_CLASSES = 50
# In steps. Fewer may be codes, whose next value means nothing. With more, a step hardly counts.
_MIN_SCALE, _MAX_SCALE = 12, 200


def agree_columns(ask: Ask, data: DataSettings) -> tuple[list[Column], str | None]:
    """The columns, and the target's name as they spell it."""
    headers = agree_headers(_asked(ask, Header, {"about": "header"}))
    target = data.target and find_column(data.target, headers, "data.target: the shared table")
    specs = column_specs(data.columns)

    question = {name: {"kind": header.kind} for name, header in headers.items()}
    values = _by_column(ask, Values, "values", question)
    drafts = [
        _Draft(name, header, Declared.of(specs.get(column_key(name))), values[name], name == target)
        for name, header in headers.items()
    ]
    if not data.hide_tails and data.min_count > 1:
        _follow_tails(ask, drafts, data.min_count)
    rests = _by_column(ask, Rest, "rest", {draft.name: draft.question() for draft in drafts})
    notices = Notices(data.min_count)
    columns = [draft.column(rests[draft.name], data.min_count, notices) for draft in drafts]
    if not any(column.kind != "id" and column.missing for column in columns):
        raise FedgenError(
            "No column is left to learn from: each is empty, an identifier, or has no value or "
            f"range that data.min_count={data.min_count} rows of one site share. Add rows, or "
            "declare `values`, `min` and `max` in data.columns."
        )
    notices.show()
    return columns, target


def _follow_tails(ask: Ask, drafts: list["_Draft"], min_count: int) -> None:
    walks = [(draft, walk) for draft in drafts if (walk := draft.walk(min_count))]
    for _ in range(MAX_EXCHANGES):
        question = {
            draft.name: {"kind": draft.header.kind, "step": draft.step, "cuts": cuts}
            for draft, walk in walks
            if any(cuts := walk.cuts())
        }
        if not question:
            return
        answers = _by_column(ask, Tails, "tails", question)
        for draft, walk in walks:
            if draft.name in answers:
                walk.advance(answers[draft.name], min_count)
                draft.bounds, draft.cuts = walk.bounds(), [sorted(cuts) for cuts in walk.passed]


def _asked(ask: Ask, part: type[Part], question: Json) -> dict[str, dict[str, Part]]:
    adapter = TypeAdapter(dict[str, part])  # type: ignore[valid-type]
    answers = {}
    for site, answer in ask(question).items():
        try:
            answers[site] = adapter.validate_python(answer)
        except ValidationError:
            raise FedgenError(f"{site} sent a summary that this fedgen cannot read.") from None
        if lacking := question.get("columns", {}).keys() - answer.keys():
            raise FedgenError(f"{site} sent no summary of the column {min(lacking)!r}.")
    return answers


def _by_column(ask: Ask, part: type[Part], about: str, columns: Json) -> dict[str, list[Part]]:
    answers = _asked(ask, part, {"about": about, "columns": columns}).values()
    return {name: [answer[name] for answer in answers] for name in columns}


@dataclass
class _Draft:
    """One column between the sites' values and their last answer."""

    name: str
    header: Agreed
    declared: Declared
    answers: list[Values]
    is_target: bool

    def __post_init__(self) -> None:
        self.filled = sum(answer.filled for answer in self.answers)
        self.missing = sum(answer.missing for answer in self.answers)
        self.is_numeric = self.header.kind in NUMERIC
        frequent = self._frequent()
        self.step = 0.0
        self.bounds: tuple[float, float] | None = None
        self.cuts: list[list[float]] = [[], []]
        # Whether the column holds the named values and nothing else.
        self.is_closed = False
        self.named: dict[Any, float]
        if self.declared.values is not None:
            self.named = {value: frequent[value] for value in self.declared.values}
        elif self.is_numeric:
            self.step = self._step()
            self.bounds = self._bounds([value for value in frequent if self.declared.allows(value)])
            self.named = self._spikes(frequent)
        else:
            self.named = dict(sorted(frequent.items()))
        if len(self.named) > MAX_CATEGORIES:
            raise FedgenError(
                f"The column {self.name!r} has {len(self.named):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Give it `kind: id` in data.columns, or raise data.min_count."
            )

    def _frequent(self) -> Counter[Any]:
        sites: list[dict[Any, int]] = [dict(answer.frequent) for answer in self.answers]
        spelling = {}
        if self.declared.values is not None:
            spelling = twins((str(text) for own in sites for text in own), self.declared.values)
        elif not self.is_numeric:
            spelling = shared_spellings(sites)
        frequent: Counter[Any] = Counter()
        for own in sites:
            for value, rows in own.items():
                frequent[spelling.get(value, value)] += rows
        return frequent

    def _spikes(self, frequent: Mapping[float, float]) -> dict[float, float]:
        frequent = {value: rows for value, rows in frequent.items() if self.declared.allows(value)}
        self.is_closed = self.is_target and self._are_classes(list(frequent.values()))
        if self.is_closed:
            return dict(sorted(frequent.items()))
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
        return common_step(steps) if steps else finest_step(self.header.kind)

    def _bounds(self, frequent: list[float]) -> tuple[float, float] | None:
        ends = [end for answer in self.answers for end in answer.bounds or ()]
        return self.declared.bounds_around([*frequent, *ends], self.step)

    def walk(self, min_count: int) -> Walk | None:
        has_large_site = any(is_large(answer.filled, min_count) for answer in self.answers)
        if self.bounds is None or self.is_closed or not has_large_site:
            return None
        is_open = [self.declared.low is None, self.declared.high is None]
        return Walk(list(self.bounds), self.step, is_open)

    def question(self) -> Json:
        question: Json = {"kind": self.header.kind, "named": list(self.named)}
        if self.is_numeric:
            declared = [self.declared.low is not None, self.declared.high is not None]
            question |= {"step": self.step, "bounds": self.bounds, "declared": declared}
            question["cuts"] = self.cuts
        return question

    def column(self, rests: list[Rest], min_count: int, notices: Notices) -> Column:
        name, kind, dtype = self.name, self.header.kind, self.header.dtype
        rows, unnamed = self.filled + self.missing, sum(rest.unnamed for rest in rests)
        # Sites do not count a value that few of their rows hold, so those are shared out evenly.
        spare = (self.filled - unnamed - sum(self.named.values())) / max(1, len(self.named))
        named = {value: max(0.5, round(count + spare, 1)) for value, count in self.named.items()}
        if kind == "id" or (kind == "category" and not named):
            notices.placeholders(name, is_identifier=kind == "id")
            return PlaceholderColumn(name=name, counts=(self.filled, self.missing))
        if kind == "empty":
            notices.empty(name)
        if kind == "category" or kind == "empty":
            notices.unnamed(name, unnamed / rows)
            notices.cases(name, named if len(self.answers) > 1 else ())
            counts = (*named.values(), self.missing, unnamed)
            return CategoryColumn(
                name=name, kind=kind, dtype=dtype, values=tuple(named), counts=counts
            )
        assert kind != "drop"
        if self.bounds is None:
            notices.withheld(name, self.filled / rows)
            return CategoryColumn(name=name, kind="empty", values=(), counts=(rows, 0))

        sketches = [rest.sketch for rest in rests if rest.sketch and not self.is_closed]
        if not sketches and not named:
            sketches = [Sketch(edges=list(self.bounds), counts=[max(1, self.filled)])]
        bins = make_bins(named, sketches, self.bounds, self.step)
        if not sketches and not self.is_closed:
            inside = unnamed - sum(sum(rest.beyond) for rest in rests)
            bins = sorted([*bins, *self._declared_ends(bins, inside)])
        report = notices.constant if bins[0].low == bins[-1].high else notices.moved
        report(name, self._moved(bins, rests) / rows)
        bins = sorted([*bins, *self._next_steps(bins, rests, min_count)])
        scale = max(1, self.filled) / sum(one.rows for one in bins)
        return NumberColumn(
            name=name,
            kind=kind,
            dtype=dtype,
            lows=tuple(one.low for one in bins),
            highs=tuple(one.high for one in bins),
            step=self.step,
            counts=(*(max(0.1, round(one.rows * scale, 1)) for one in bins), self.missing),
        )

    def _declared_ends(self, bins: list[Bin], rows: int) -> list[Bin]:
        """Room out to the declared bounds, for `rows` that are too few at any site to place."""
        assert self.bounds is not None
        ends = [
            (low, high)
            for low, high in gaps([one.low for one in bins], self.bounds, self.step)
            if (high < bins[0].low and self.declared.low is not None)
            or (low > bins[-1].high and self.declared.high is not None)
        ]
        return [Bin(low, high, rows / len(ends)) for low, high in ends if rows > 0]

    def _next_steps(self, bins: list[Bin], rests: list[Rest], min_count: int) -> Iterator[Bin]:
        """A short scale gains a step where the sites together have enough rows past its end."""
        assert self.bounds is not None
        low, high = self.bounds
        if self.is_closed or not _MIN_SCALE * self.step < high - low <= _MAX_SCALE * self.step:
            return
        outside = on_grid(np.array([low - self.step, high + self.step]), self.step).tolist()
        adjoins = (bins[0].low == low, bins[-1].high == high)
        for side, value in enumerate(outside):
            rows = sum(rest.beyond[side] for rest in rests)
            if rows >= min_count and adjoins[side] and self.declared.allows(value):
                yield Bin(value, value, rows)

    def _moved(self, bins: list[Bin], rests: list[Rest]) -> float:
        """About how many rows lie in no bin."""
        in_ranges = sum(one.rows for one in bins if one.low not in self.named)
        if not in_ranges:
            return sum(rest.unnamed for rest in rests)
        sketched = sum(sum(rest.sketch.counts) for rest in rests if rest.sketch)
        return max(sketched - in_ranges, sum(sum(rest.beyond) for rest in rests))
