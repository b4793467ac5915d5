"""The parts of a report that set a synthetic table beside the real one.

A report gets passed around, so no chart shows a real cell that fewer than `min_count` people hold.
"""

from collections.abc import Sequence

import numpy as np

from fedgen.report import charts
from fedgen.report.page import Chart, PageSection
from fedgen.report.verdict import Fault, Level, percent
from fedgen.tables.report.review import Review
from fedgen.tables.scores import gaps
from fedgen.tables.scores.grid import Axis
from fedgen.tables.scores.histograms import cells_of
from fedgen.text.cells import spelled
from fedgen.text.spellings import respelled

_MAX_LEVELS, _MAX_MAPPED, _WORST_PAIRS = 8, 20, 5
_SAMPLE_ROWS, _CELL_LENGTH = 3, 40


def column_section(review: Review, faults: Sequence[Fault]) -> PageSection:
    levels: dict[str, Level] = {f.columns[0]: f.level for f in faults if len(f.columns) == 1}
    drawn = [
        Chart(axis.name, _chart(review, axis), _caption(review, axis), levels.get(axis.name))
        for axis in review.grid.axes
    ]
    drawn.sort(key=lambda chart: (chart.level != "fail", chart.level != "warn"))
    note = (
        f"Grey is {review.source}, and orange the synthetic rows. Columns with a fault come first. "
        f"Real bars of fewer than {review.min_count} people are left out. "
        if review.real is not None
        else "These are the synthetic rows alone. "
    )
    note += "A histogram's end bars include the tails. Identifiers are not shown."
    return PageSection("Columns", note, charts=drawn)


def pair_sections(review: Review, faults: Sequence[Fault]) -> list[PageSection]:
    grid = review.grid
    if not len(pairs := grid.pairs()):
        return []
    sides = {"Real": review.real, "Synthetic": review.synthetic}
    strengths = {
        side: gaps.associations(cells) for side, cells in sides.items() if cells is not None
    }
    names, found = list(review.pair_gaps), list(review.pair_gaps.values())
    # A faulty column spoils all its pairs, which would crowd out the others.
    faulty = {fault.columns[0] for fault in faults if len(fault.columns) == 1}
    sound = (index for index, pair in enumerate(names) if faulty.isdisjoint(pair))
    worst = sorted(sound, key=lambda index: -found[index].excess)[:_WORST_PAIRS]
    strongest = np.argsort(-np.nan_to_num(list(strengths.values())).max(axis=0), kind="stable")
    shown = sorted(list(dict.fromkeys(pairs[[*worst, *strongest]].ravel()))[:_MAX_MAPPED])
    labels, maps = [grid.axes[grid.paired[place]].name for place in shown], []
    for side, side_strengths in strengths.items():
        square = np.zeros((len(grid.paired),) * 2)
        square[tuple(pairs.T)] = side_strengths
        maps.append(
            Chart(side, charts.association_map(labels, (square + square.T)[shown][:, shown]))
        )
    note = (
        "The darker a square, the more its two columns tell about each other (Cramér's V, with "
        f"each column in up to {grid.groups} groups)."
    )
    if len(shown) < len(grid.axes):
        note += f" These are the {len(shown)} columns of the worst and the strongest pairs."
    if np.isnan(strengths.get("Real", 0)).any():
        note += " A square is grey if the sites hid more than a tenth of its rows."
    rows = [
        (
            " and ".join(names[index]),
            *map(percent, found[index]),
            *(
                "hidden" if np.isnan(side_strengths[index]) else f"{side_strengths[index]:.2f}"
                for side_strengths in strengths.values()
            ),
        )
        for index in worst
    ]
    header = ("Worst pairs", "Error", "By chance", "Real V", "Synthetic V")
    return [
        PageSection("Pairs", note, header=header, rows=rows, charts=maps, has_large_charts=True)
    ]


def sample_section(review: Review, may_show: np.ndarray) -> PageSection:
    """`may_show` says so for each row. They stand upright, which suits a phone and a wide table."""
    if not len(picked := np.flatnonzero(may_show)[:_SAMPLE_ROWS]):
        return PageSection("Sample rows", "None is shown, since they may give real rows away.")
    table, rows = review.samples.take(picked), []
    for axis in review.grid.axes:
        cells = table.frame[axis.name]
        written = (table.cells.frame if table.cells else table.frame).get(axis.name, cells)
        texts = [spelled(cell) for cell in written.astype(object).where(written.notna(), None)]
        if axis.is_category:
            named = axis.levels[: axis.named]
            is_rare = cells.notna() & ~respelled(cells.astype(object), named).isin(named)
            texts = ["(rare)" if rare else text for text, rare in zip(texts, is_rare, strict=True)]
        rows.append((axis.name, *(charts.shortened(text, _CELL_LENGTH) for text in texts)))
    header = ("Column", *(f"Row {number + 1}" for number in range(len(picked))))
    return PageSection(
        "Sample rows", "Synthetic rows, without identifiers.", header=header, rows=rows
    )


def _caption(review: Review, axis: Axis) -> str:
    parts = []
    if gap := review.value_gaps.get(axis.name):
        parts.append(f"Error {percent(gap.error)}, by chance {percent(gap.chance)}.")
    sides = {"real": review.real, "synthetic": review.synthetic}
    filled = {side: cells_of(cells, "filled", axis).rows for side, cells in sides.items() if cells}
    if any(rows[1] for rows in filled.values()):
        shares = (f"{percent(rows[1] / rows.sum())} {side}" for side, rows in filled.items())
        parts.append(f"Empty: {', '.join(shares)}.")
    return " ".join(parts)


def _chart(review: Review, axis: Axis) -> str:
    part = "shape" if axis.is_category else "bars"
    real, synthetic = None, gaps.shares(review.synthetic, part, axis)
    if review.real is not None:
        is_shown = cells_of(review.real, part, axis).people >= review.min_count
        real = gaps.shares(review.real, part, axis) * is_shown
    if not axis.is_category:
        return charts.histogram(real, synthetic, _ticks(axis))
    larger = synthetic if real is None else np.maximum(real, synthetic)
    order = np.argsort(-larger[: axis.named], kind="stable")[:_MAX_LEVELS]
    named = [code for code in order if larger[code]]
    has_others = bool(np.delete(larger, named).any())

    def gathered(shares: np.ndarray) -> np.ndarray:
        return np.array([*shares[named], *[np.delete(shares, named).sum()] * has_others])

    labels = [*(axis.levels[code] for code in named), *["(other)"] * has_others]
    return charts.bar_chart(labels, None if real is None else gathered(real), gathered(synthetic))


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    if not axis.bars:
        return []
    last, width = len(axis.bars) - 1, axis.bars[1] - axis.bars[0]
    # A bar of one whole number has its label in the middle.
    shift = 0.5 if axis.kind.is_whole and width == 1 else 0
    places = sorted({0, last // 2, last - bool(shift)})
    return [(place + shift, axis.kind.ordered.label(axis.bars[place], width)) for place in places]
