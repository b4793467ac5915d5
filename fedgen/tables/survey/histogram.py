"""A numeric column's histogram over all sites, which is made finer where its rows lie."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedgen.tables.kinds import Kind
from fedgen.tables.survey.sketch import Sketch
from fedgen.text.rounding import on_grid

_POWERS_OF_FOUR = 4.0 ** np.arange(-20, 65)
# A cell is split while it holds more than this share of the rows.
_FULL_SHARE = 1 / 100
# A cell at a bound is split while it is wider than this share of the range.
_WIDE_SHARE = 1 / 50
_MIN_PIECES, _MAX_PIECES = 6, 128
# The fewest pieces while the rows are not located yet.
_SEARCH_PIECES = 32


def coarse_edges(kind: Kind) -> np.ndarray:
    """Powers of four, which need no knowledge of the column and hardly locate an outlier."""
    powers = _POWERS_OF_FOUR[_POWERS_OF_FOUR > 1] if kind.is_whole else _POWERS_OF_FOUR
    return np.r_[-powers[::-1], powers]


def count_cells(numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Cell i lies above edge i and up to edge i + 1. The outer cells take what lies beyond."""
    return np.bincount(np.searchsorted(edges[1:-1], numbers), minlength=len(edges) - 1)


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    counts: np.ndarray
    step: float
    min_count: int

    def span(self) -> tuple[float, float] | None:
        """The outer edges of the cells that remain once each end's last few rows are left out."""
        cells = self._bounding_cells()
        return cells and (float(self.edges[cells[0]]), float(self.edges[cells[1] + 1]))

    @property
    def is_located(self) -> bool:
        """False while nearly all rows share a cell or two, as dates do at first."""
        cells = self._bounding_cells()
        return cells is None or cells[1] - cells[0] > 1

    def finer_edges(self, agreed: Iterable[float] = ()) -> np.ndarray:
        """The outermost rows' cells are never split, and no cell narrows to a single value.

        The `agreed` values are left out of the next counts, so they do not widen a cell.
        """
        edges = self.edges
        if (cells := self._bounding_cells()) is not None:
            (first, last), widths = cells, np.diff(edges)
            full = max(2 * self.min_count, _FULL_SHARE * self.counts.sum())
            is_split = self.counts > full
            is_split[[first, last]] |= widths[[first, last]] > _WIDE_SHARE * np.ptp(
                self.span() or 0
            )
            fewest = _MIN_PIECES if self.is_located else _SEARCH_PIECES
            pieces = np.ceil(2 * self.counts / full).clip(fewest, _MAX_PIECES)
            if self.step:
                pieces = pieces.clip(max=np.maximum(1, widths / self.step / 2 + 1e-6))
            cuts = (
                np.linspace(edges[i], edges[i + 1], int(pieces[i]) + 1)
                for i in is_split.nonzero()[0]
            )
            edges = np.concatenate([edges, *cuts])
        edges = np.unique(on_grid(edges, self.step))
        return self._without_lone_values(edges, sorted(agreed)) if self.step else edges

    def _without_lone_values(self, edges: np.ndarray, agreed: list[float]) -> np.ndarray:
        """The present edges all stay, or two histograms would differ by a narrow cell."""
        others_below = (edges / self.step).round() - np.searchsorted(agreed, edges, side="right")
        present = np.flatnonzero(np.isin(edges, on_grid(self.edges, self.step))).tolist()
        kept = present[:1]
        for end in present[1:]:
            for edge in range(kept[-1] + 1, end):
                if 1 not in np.diff(others_below[[kept[-1], edge, end]]):
                    kept.append(edge)
            kept.append(end)
        return edges[kept]

    def bounds(self) -> tuple[float, float] | None:
        """At least `min_count` rows lie at or beyond each bound."""
        if (cells := self._bounding_cells()) is None:
            return None
        low, high = self.edges[cells[0] + 1], on_grid(self.edges[cells[1]] + self.step, self.step)
        # They cross where one cell holds nearly all rows.
        return float(min(low, high)), float(max(low, high))

    def rows_beyond(self, low: float, high: float) -> list[int]:
        """Those of the cells that lie wholly below and above."""
        below, above = self.edges[1:] < low, self.edges[:-1] >= high
        return [int(self.counts[below].sum()), int(self.counts[above].sum())]

    def sketch(self, low: float, high: float) -> Sketch:
        """Cells are joined until each group has `min_count` rows, as the model file will show."""
        total, edges, below = int(self.counts.sum()), [low], [0]
        for edge, rows in zip(self.edges[1:].tolist(), self.counts.cumsum().tolist(), strict=True):
            if low <= edge < high and below[-1] + self.min_count <= rows <= total - self.min_count:
                edges.append(edge)
                below.append(rows)
        return Sketch(edges=[*edges, high], counts=np.diff([*below, total]).tolist())

    def _bounding_cells(self) -> tuple[int, int] | None:
        """Those that hold the `min_count`-th row from each end."""
        running = self.counts.cumsum()
        if running[-1] < 2 * self.min_count - 1:
            return None
        first, last = np.searchsorted(running, [self.min_count, running[-1] - self.min_count + 1])
        return int(first), int(last)
