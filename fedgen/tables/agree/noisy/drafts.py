"""One column at the server, while noisy counts narrow it down."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fedgen.progress import log
from fedgen.tables.agree.declared import Declared, is_fully_declared
from fedgen.tables.agree.noisy.edges import groups, public_edges, refined, sure_bins, with_ends
from fedgen.tables.agree.noisy.tails import Tail, ends_of, tails_of
from fedgen.tables.queries.noisy_histograms import Grouping
from fedgen.tables.queries.noisy_tails import TailCells
from fedgen.tables.read import ColumnSpec
from fedgen.tables.read.cell_by_cell import LOOKS
from fedgen.tables.read.dates import DAY
from fedgen.tables.schema.columns import CategoryColumn, Column, NumberColumn, PlaceholderColumn
from fedgen.tables.schema.rounding import on_grid

# A count of this many deviations of its noise is taken to be real.
_SURE = 3
_SURE_AMONG_MANY = 4.5
_FEW_CODES = 5
# A wrong kind costs more than a wrong count, and each column has ten ways to get one.
_SURE_LOOK = 4
_STRAY_SHARE = 0.005
# Fewer words than this share among numbers are mistakes, and count as missing.
_TEXT_SHARE = 0.05
# The kinds whose cells may stand in one column. Numbers are the rest.
_FAMILIES = {"date": "date", "time": "clock", "duration": "clock"}


@dataclass
class Draft:
    name: str
    kind: Any
    is_declared: bool
    step: float = 0.0
    edges: np.ndarray | None = None
    limits: tuple[float, float] = (0, 0)
    tails: tuple[Tail, Tail] | None = None
    # The outer and the inner edges of the first and last bins that surely have rows.
    body: tuple[float, float] = (0, 0)
    reach: tuple[float, float] = (0, 0)
    groups: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    values: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, spec: ColumnSpec | None, looks: np.ndarray | None, noise: float) -> Self:
        declared = Declared.of(spec)
        kind: str | None = spec.read_as if spec else None
        step = DAY if kind == "date" else 1.0
        if looks is not None:
            kind, step = _elected(looks, noise, kind)
        elif kind == "number":
            span = (declared.high or 0) - (declared.low or 0)
            step = float(f"1e{math.floor(math.log10(span or 1)) - 4}")
        if kind in ("category", "id", "empty"):
            return cls(name, kind, is_fully_declared(spec), values=list(declared.values or ()))
        edges = public_edges(str(kind), step, declared.low, declared.high)
        return cls(name, kind, is_fully_declared(spec), step, edges, (edges[0], edges[-1]))

    def grouping(self) -> Grouping:
        if self.edges is None:
            return Grouping(kind=self.kind, values=self.values)
        return Grouping(kind=self.kind, step=self.step, edges=self.edges.tolist())

    def narrow(self, counts: np.ndarray, noise: float, *, is_first: bool) -> None:
        assert self.edges is not None
        if is_first and counts[:-2].max() < _SURE_AMONG_MANY * noise:
            self.kind, self.edges = "empty", None
        elif (edges := refined(self.edges, counts[:-2], noise)) is not None:
            if is_first:
                self.groups = groups(self.edges, counts[:-2], noise)
            else:
                first, last = sure_bins(counts[:-2], noise)
                self.reach = self.edges[first + 1], self.edges[last]
                self.body = self.edges[first], self.edges[last + 1]
                self.tails = tails_of(self.edges, counts[:-2], noise, self.limits, self.body)
            self.edges = edges

    def tail_cells(self) -> TailCells:
        assert self.tails is not None
        lower, upper = (sorted(tail.edges.tolist()) for tail in self.tails)
        return TailCells(kind=self.kind, step=self.step, lower=lower, upper=upper)

    def find_ends(self, counts: np.ndarray, noise: float) -> None:
        assert self.edges is not None and self.tails is not None
        first, last = ends_of(self.tails, counts, noise)
        # A group far from the body, such as rare claims among zeros, lies past a tail's cells.
        first = first if first < self.reach[0] else self.body[0]
        last = last if last > self.reach[1] else self.body[1]
        # Split into finer bins, a far group may have sunk into the noise.
        (lower, upper), (starts, stops) = self.tails, self.groups.T
        is_lost = (stops <= min(first, lower.edges[-1])) | (starts >= max(last, upper.edges[-1]))
        self.edges = np.union1d(with_ends(self.edges, first, last), self.groups[is_lost])

    def column(self, counts: np.ndarray | None, noise: float, rows: int) -> Column:
        """A declared column has no counts: it starts out even, and training does the rest."""
        if self.kind == "id":
            return PlaceholderColumn(name=self.name, counts=(rows, rows / 100))
        size = len(self.values) if self.edges is None else len(self.edges) - 1
        if counts is None:
            held, missing, suppressed = [rows / size] * size, rows / size / 100, 0.0
        else:
            held = counts[:-2].clip(min=noise / 4).round(1).tolist()
            missing, suppressed = (float(n) if n > _SURE * noise else 0.0 for n in counts[-2:])
        if self.edges is not None:
            lows = on_grid(self.edges[:-1] * self.step, self.step)
            highs = on_grid((self.edges[1:] - 1) * self.step, self.step)
            if counts is not None and (codes := _only_codes(lows, highs, counts[:-2], noise)).any():
                lows, highs, held = lows[codes], highs[codes], np.array(held)[codes].tolist()
            bins: dict[str, Any] = {
                "lows": lows.tolist(),
                "highs": highs.tolist(),
                "step": self.step,
            }
            return NumberColumn(name=self.name, kind=self.kind, counts=(*held, missing), **bins)
        if sum(held) <= suppressed / 4:
            return self._withheld(suppressed, missing, rows)
        if suppressed:
            log.warning(
                "In about %.0f%% of the rows, %r has a value that is too rare to pass the noisy "
                "threshold. Samples have another in its place, unless you declare its `values`.",
                *(100 * suppressed / rows, self.name),
            )
        values, held = tuple(self.values), [*held, missing, suppressed]
        return CategoryColumn(name=self.name, values=values, counts=tuple(held))

    def _withheld(self, suppressed: float, missing: float, rows: int) -> Column:
        has_text = self.kind == "category" and suppressed > 0
        log.warning(
            "Too few values of %r stand out from the noise, so samples have %s there. If it is no "
            "identifier, declare its `kind` with `values`, or `min` and `max`, in data.columns.",
            *(self.name, "placeholders" if has_text else "nothing"),
        )
        if has_text:
            return PlaceholderColumn(name=self.name, counts=(suppressed, missing))
        return CategoryColumn(name=self.name, kind="empty", values=(), counts=(rows, 0))


def _only_codes(
    lows: np.ndarray, highs: np.ndarray, counts: np.ndarray, noise: float
) -> np.ndarray:
    """The bins of a column such as 0/1, whose other bins only noise kept. None for any other."""
    sure = counts > _SURE * noise
    is_rest_noise = counts[~sure].sum() <= _SURE * noise * (~sure).sum() ** 0.5
    return sure & (sure.sum() <= _FEW_CODES and is_rest_noise and (lows == highs)[sure].all())


def _elected(looks: np.ndarray, noise: float, declared: str | None) -> tuple[str, float]:
    """The kind that most cells speak for, with the finest step that is surely in use."""
    votes = {
        (kind, step): count
        for (kind, step), count in zip(LOOKS, looks, strict=True)
        if kind != "empty" and declared in (None, kind, "number" if kind == "integer" else kind)
    }
    winner = max(votes, key=votes.__getitem__)
    if declared is None and votes[winner] < _SURE * noise:
        return "empty", 0.0
    least = max(_SURE_LOOK * noise, _STRAY_SHARE * votes[winner])
    sure = {look: count for look, count in votes.items() if count > least or look == winner}
    if sure.get(("category", 0), -math.inf) >= _TEXT_SHARE * sum(sure.values()):
        return "category", 0.0
    alike = [
        look for look in sure if look[1] and _FAMILIES.get(look[0]) == _FAMILIES.get(winner[0])
    ]
    kind, step = min(alike, key=lambda look: look[1], default=winner)
    # Under 24 hours, a duration looks like a time of day.
    return declared or ("duration" if any(k == "duration" for k, _ in alike) else kind), step
