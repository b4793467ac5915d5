"""The cells in which real and synthetic rows are counted to be compared.

They follow from the synthetic table, so the sites can count their rows without telling any value.
"""

import math
from collections.abc import Collection, Mapping
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from pydantic import Field

from fedgen.config.settings import Section
from fedgen.tables.kinds import CATEGORY, Kind, OrderedKind
from fedgen.tables.read import Table
from fedgen.text.numbers import as_numbers
from fedgen.text.spellings import respelled

_MAX_QUANTILES, _MAX_BARS, _MAX_GROUPS = 50, 30, 6
# The columns whose pairs are counted, and the pairs of all sites together.
_MAX_PAIRED, _MAX_PAIRS = 200, 400_000
# A synthetic value gets a cell of its own if it has this many rows.
_REPEATS = 10
_MAX_REPEATED_NUMBERS = 200
# The share of the synthetic rows in each inner tail.
TAIL = 0.01


class Axis(Section):
    """One column's cells. Dates and times are in seconds."""

    name: str
    kind: Kind
    # Categories, the commonest first. A report may name only the first `named` of them.
    levels: tuple[str, ...] = ()
    named: int = 0
    # Of the synthetic numbers: quantiles, the commonest, and the cuts of both tails in order.
    quantiles: tuple[float, ...] = ()
    repeated: tuple[float, ...] = ()
    tails: tuple[float, ...] = ()
    # The round edges of a chart's bars.
    bars: tuple[float, ...] = ()
    # For each cell of `shape`, the group that it joins in a table of two columns.
    groups: tuple[int, ...] = ()

    @property
    def is_category(self) -> bool:
        return self.kind.is_category

    def codes(self, cells: pd.Series) -> dict[str, tuple[np.ndarray, int]]:
        """For each histogram: each row's cell, or -1 for none, and the number of cells."""
        if self.is_category:
            is_empty, size = cells.isna().to_numpy(), len(self.levels)
            texts = respelled(cells.astype(object), self.levels)
            found = pd.Index(self.levels, dtype=object).get_indexer(texts)
            codes = {"shape": (np.where(found < 0, size, found), size + 1), "values": (found, size)}
        else:
            is_empty = np.isnan(numbers := as_numbers(cells))
            codes = self._number_codes(numbers)
        codes = {
            part: (np.where(is_empty, -1, part_codes), size)
            for part, (part_codes, size) in codes.items()
        }
        return codes | {"filled": (is_empty.astype(np.int64), 2)}

    def _number_codes(self, numbers: np.ndarray) -> dict[str, tuple[np.ndarray, int]]:
        # A cell for each quantile itself, and one for each gap.
        shape = sum(np.searchsorted(self.quantiles, numbers, side) for side in ("left", "right"))
        lowest, low, high, highest = self.tails or (-np.inf, -np.inf, np.inf, np.inf)
        outer = np.select([numbers < lowest, numbers > highest], [0, 1], -1)
        inner = np.select([numbers < low, numbers > high], [0, 1], -1)
        bars = np.searchsorted(self.bars[1:-1], numbers, "right")
        repeated = pd.Index(self.repeated, dtype=float).get_indexer(numbers)
        return {
            "shape": (np.asarray(shape), 2 * len(self.quantiles) + 1),
            "values": (repeated, len(self.repeated)),
            "outer_tails": (outer, 2),
            "inner_tails": (inner, 2),
            "bars": (bars, max(1, len(self.bars) - 1)),
        }


class ScoreGrid(Section):
    axes: tuple[Axis, ...]
    # The axes whose pairs are counted, and the groups of each, apart from that of empty cells.
    paired: tuple[int, ...] = Field(max_length=_MAX_PAIRED)
    groups: int = Field(ge=2, le=_MAX_GROUPS)

    @classmethod
    def of(
        cls,
        synthetic: Table,
        known: Mapping[str, Collection[str]],
        rows: float,
        *,
        min_count: int,
        sites: int = 1,
        real: Table | None = None,
    ) -> Self:
        """`known` has the categories that may be named. Cells are sized for `rows` real rows.

        With `real`, the charts reach as far as its numbers do too.
        """
        groups, axes = int(np.clip(math.sqrt(rows / 20), 2, _MAX_GROUPS)), []
        for name, kind in synthetic.kinds.items():
            cells = synthetic.frame[name]
            if kind.is_category:
                axes.append(_category_axis(name, cells, known.get(name, ()), groups))
            elif isinstance(kind, OrderedKind):
                sides = [_sorted_numbers(cells)]
                sides += [] if real is None else [_sorted_numbers(_one_a_person(real, name))]
                bars = _bars(sides, kind, int(np.clip(rows / 12, 6, _MAX_BARS)), min_count)
                axes.append(_number_axis(name, kind, sides[0], rows, groups, bars))
        most = min(_MAX_PAIRED, int(math.sqrt(2 * _MAX_PAIRS / sites)))
        paired = sorted(np.random.default_rng(0).permutation(len(axes))[:most].tolist())
        return cls(axes=tuple(axes), paired=tuple(paired), groups=groups)

    def pairs(self) -> np.ndarray:
        """(pairs, 2), as places in `paired`."""
        return np.stack(np.triu_indices(len(self.paired), 1), axis=1)


def _one_a_person(table: Table, name: str) -> pd.Series:
    """So that a chart's axis does not reach out to one person's many rows."""
    cells = table.frame[name]
    return cells if table.people is None else cells.groupby(table.people).first()


def _sorted_numbers(cells: pd.Series) -> np.ndarray:
    numbers = as_numbers(cells)
    return np.sort(numbers[~np.isnan(numbers)])


def _category_axis(name: str, cells: pd.Series, known: Collection[str], groups: int) -> Axis:
    counts = respelled(cells.astype(object), known).value_counts().to_dict()
    named = sorted(known, key=lambda level: (-counts.get(level, 0), level))
    repeated = {level for level, rows in counts.items() if rows >= _REPEATS}
    levels = (*named, *sorted(repeated.difference(known)))
    in_groups = np.arange(len(levels) + 1).clip(max=groups - 1).tolist()
    return Axis(name=name, kind=CATEGORY, levels=levels, named=len(named), groups=in_groups)


def _number_axis(
    name: str, kind: Kind, numbers: np.ndarray, rows: float, groups: int, bars: list[float]
) -> Axis:
    if not len(numbers):
        return Axis(name=name, kind=kind, bars=tuple(bars), groups=(0,))
    steps = int(np.clip(rows / 25, 6, _MAX_QUANTILES))
    quantiles = np.unique(np.quantile(numbers, np.linspace(0, 1, steps + 1), method="nearest"))
    below, up_to = (np.searchsorted(numbers, quantiles, side) for side in ("left", "right"))
    ends = np.r_[0, np.stack([below, up_to], axis=1).ravel(), len(numbers)] / len(numbers)
    values, counts = np.unique(numbers, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_REPEATED_NUMBERS]
    return Axis(
        name=name,
        kind=kind,
        quantiles=quantiles.tolist(),
        repeated=values[commonest[counts[commonest] >= _REPEATS]].tolist(),
        tails=np.quantile(numbers, [0, TAIL, 1 - TAIL, 1], method="nearest").tolist(),
        bars=tuple(bars),
        groups=((ends[:-1] + ends[1:]) / 2 * groups).astype(int).clip(max=groups - 1).tolist(),
    )


def _bars(sides: list[np.ndarray], kind: OrderedKind, count: int, min_count: int) -> list[float]:
    """Round edges: they give away no row's value, and whole numbers fall evenly into the bars."""
    ends = []
    for numbers in (numbers for numbers in sides if len(numbers) >= 2 * min_count):
        tail = max(min_count - 1, len(numbers) // 200)
        ends += [numbers[tail], numbers[-1 - tail]]
    if not ends:
        return []
    unit = max(unit for unit in kind.chart_units if unit == 1 or np.ptp(ends) >= 3 * unit)
    low, high = min(ends) / unit, max(ends) / unit
    locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=kind.is_whole or not kind.is_numeric)
    edges = np.asarray(locator.tick_values(*((low, high) if low < high else (low - 1, high + 1))))
    edges = np.append(edges, 2 * edges[-1] - edges[-2]) if edges[-1] <= high else edges
    # 0.1 + 0.2 must not put the value 0.3 into the bar before its own.
    return [float(f"{edge:.15g}") for edge in unit * edges]
