"""A sweep's plots: for its page as PNG, and in `plots/` as PDF."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from fedgen.files import write_atomically
from fedgen.report import plots
from fedgen.report.page import PageSection
from fedgen.report.run import TRAFFIC, series
from fedgen.report.trials import Trials, short_names

_MAX_LINES = 8
# By stage and figure, the values by round of each run of one setting.
Histories = dict[tuple[str, str], pd.DataFrame]


def plot_sections(trials: Trials, panel_key: str | None = None) -> Iterator[PageSection]:
    """Each value of `panel_key` gets its own plots."""
    if bars := [_kept(trials, score, _bars(trials, score)) for score in trials.headlines]:
        write_atomically(trials.root / "summary.png", bars[0])
        yield PageSection("Final scores", images=bars)
    panel_keys, line_keys = _panels_and_lines(trials, panel_key)
    by_title = defaultdict[str, dict[str, Histories]](dict)
    titles, labels = _labels(trials, panel_keys, named=True), _labels(trials, line_keys)
    for _, runs in trials.settings.groupby(trials.keys, sort=False):
        by_title[titles[runs.index[0]]][labels[runs.index[0]]] = _histories(trials, runs.index)
    for title, lines in by_title.items():
        pictures = [_kept(trials, f"{name} {title}", plot) for name, plot in _curves(title, lines)]
        yield PageSection(f"Rounds {title}".strip(), images=pictures)


def _panels_and_lines(trials: Trials, panel_key: str | None) -> tuple[list[str], list[str]]:
    """Keys choose a panel until a plot has few enough lines to read. Methods stay together."""
    panels = [panel_key] if panel_key else []
    lines = [key for key in trials.telling_keys(panels) if key != panel_key]
    while len(lines) > 1:
        of_task = [key for key in lines if key.startswith(("data", "partition", "attack"))]
        if not of_task and len(trials.settings[lines].drop_duplicates()) <= _MAX_LINES:
            break
        panels.append((of_task or lines)[0])
        lines.remove(panels[-1])
    return panels, lines


def _labels(trials: Trials, keys: Sequence[str], *, named: bool = False) -> list[str]:
    """A method's name speaks for itself. Any other value needs its key."""
    short = short_names(keys)

    def part(key: str, value: str) -> str:
        is_method = key == "experiment" or key.endswith(".strategy")
        return value if is_method and not named else f"{short[key]}={value}"

    return [
        ", ".join(part(key, row[key]) for key in keys if row[key])
        for row in trials.settings.to_dict("records")
    ]


def _bars(trials: Trials, score: str) -> plots.Drawing:
    labels = pd.Series(_labels(trials, trials.keys))
    grouped = trials.scores[score].dropna().groupby(labels, sort=False)
    return partial(plots.bars, score, grouped.mean(), grouped.std())


def _histories(trials: Trials, runs: pd.Index) -> Histories:
    by_figure = defaultdict[tuple[str, str], list[pd.Series]](list)
    for number in runs:
        for figure, values in series(trials.runs[number].history()).items():
            by_figure[figure].append(values)
    return {figure: pd.concat(values, axis=1).sort_index() for figure, values in by_figure.items()}


def _curves(title: str, lines: dict[str, Histories]) -> Iterator[tuple[str, plots.Drawing]]:
    figures = dict.fromkeys(figure for histories in lines.values() for figure in histories)
    for stage, name in (figure for figure in figures if figure[1] not in TRAFFIC):
        axes = ["round", "exchanges", "megabytes"] if name == "accuracy" else ["round"]
        for axis in axes:
            values = {label: _along(axis, stage, name, line) for label, line in lines.items()}
            if any(len(frame) for frame in values.values()):
                drawing = partial(plots.curves, title, values, axis, f"{stage} {name}")
                yield f"{stage} {name} by {axis}", drawing


def _along(axis: str, stage: str, name: str, histories: Histories) -> pd.DataFrame:
    """The values, by the round or by the seeds' mean traffic so far. Older runs lack that."""
    values = histories.get((stage, name), pd.DataFrame())
    if axis == "round":
        return values
    if (stage, "exchanges") not in histories:
        return pd.DataFrame()
    exchanges, down, up = (histories[stage, key].mean(axis=1) for key in TRAFFIC)
    places = exchanges if axis == "exchanges" else (down + up) / 1e6
    return values.set_axis(places.reindex(values.index))


def _kept(trials: Trials, name: str, draw: plots.Drawing) -> bytes:
    """Writes the PDF, and returns the PNG."""
    stem = re.sub(r"[^\w.=]+", "-", name.strip())[:150]
    write_atomically(trials.root / "plots" / f"{stem}.pdf", draw("pdf"))
    return draw("png")
