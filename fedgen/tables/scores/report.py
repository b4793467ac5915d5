"""The parts of a report that are about a synthetic table.

A report gets passed around, so no picture shows what fewer than `min_count` real rows hold.
"""

import io
import warnings
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedgen.report.page import Section
from fedgen.report.plots import plot
from fedgen.report.scores import formatted
from fedgen.tables.schema.schema import TableSchema
from fedgen.tables.scores.comparison import Column, Comparison
from fedgen.tables.scores.fidelity import column_errors
from fedgen.tables.scores.suite import Scores

_MAX_PLOTS, _MAX_LEVELS, _BINS = 100, 12, 30
_COLOURS = {"real": "#9aa5b4", "synthetic": "#d9631e"}
# The heading of each score that a site compares, and its best value.
_COMPARED = {
    "shape_error": ("Shape error", 0),
    "trend_error": ("Trend error", 0),
    "detection_auc": ("Detection AUC", 0.5),
    "tstr_auc": ("Target AUC", 1),
    "tstr_r2": ("Target R2", 1),
    "utility": ("Utility", 100),
}

Samples = dict[str, np.ndarray]


def audit_section(scores: Scores) -> Section:
    if scores["membership_auc"] is None:
        return Section("Membership audit", f"Not run. {scores['membership_auc.reason']}")
    verdict = (
        "LEAK: the synthetic rows show which real rows were trained on. Do not release them."
        if scores["membership_leak"]
        else "No leak found. This attack did no better than chance; that is not a guarantee."
    )
    labels = {"auc": "AUC over all rows", "precision": "Precision of the surest guesses"}
    rows = [
        [label, *(formatted(scores.get(f"membership_{key}{e}")) for e in ("", "_low", "_high"))]
        for key, label in labels.items()
    ]
    header = ("Attack (0.5 is chance)", "Value", "99% interval from", "to")
    return Section("Membership audit", verdict, header=header, rows=rows)


def rule_sections(schema: TableSchema) -> list[Section]:
    rows = schema.rules.in_words(schema.column_kinds)
    note = "Every sample keeps these. A rule that was found is no proof that it must always hold."
    return (
        [Section("Rules", note, header=("Rule", "In words", "Source"), rows=rows)] if rows else []
    )


def site_sections(sites: Mapping[str, tuple[int, Mapping[str, Scores]]]) -> list[Section]:
    """`sites` gives each one's holdout size, and its scores for `shared` and `alone`."""
    keys = [key for key in _COMPARED if any(key in own["shared"] for _, own in sites.values())]
    rows = []
    for name, (size, own) in sites.items():
        cells = [_versus(key, own["shared"].get(key), own["alone"].get(key)) for key in keys]
        audit = {None: "not run", 0: "no leak found", 1: "LEAK"}
        rows.append([name, size, *cells, audit.get(own["shared"].get("membership_leak"))])
    note = (
        "Each site scored the shared generator, and one trained on its rows alone, against its own "
        "holdout. A cell reads shared / alone, with a star on the better. The shared generator "
        "imitates all sites together, so where they differ it resembles any one of them less; "
        "the target and utility show whether it is of more use there. A small holdout gives "
        "large errors for both. The scores above are the sites' mean, unless there is a test set."
    )
    header = ("Site", "Holdout rows", *(_COMPARED[key][0] for key in keys), "Audit")
    return [Section("At each site", note, header=header, rows=rows)] if rows else []


def _versus(key: str, shared: float | None, alone: float | None) -> str:
    texts = ["none" if value is None else f"{value:.3g}" for value in (shared, alone)]
    if shared is not None and alone is not None and texts[0] != texts[1]:
        best = _COMPARED[key][1]
        texts[abs(alone - best) < abs(shared - best)] += "*"
    return " / ".join(texts)


def column_section(
    tables: Comparison, min_count: int, *, has_real: bool = True, agreed_only: bool = False
) -> Section:
    """With `agreed_only`, a category is named only if the generator knows it too."""
    errors = column_errors(tables)
    shown = sorted(np.argsort(-np.nan_to_num(errors), kind="stable")[:_MAX_PLOTS])
    images = []
    for index in shown:
        column = tables.columns[index]
        samples = {"real": tables.real[:, index]} if has_real else {}
        samples["synthetic"] = tables.synthetic[:, index]
        title = _short(column.name, 24)
        if has_real and not np.isnan(errors[index]):
            title += f" (error {errors[index]:.1%})"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout")
            with plot(png := io.BytesIO(), 3.3, 2.6) as axes:
                if column.is_category:
                    _bars(axes, column, samples, min_count, agreed_only)
                else:
                    _histogram(axes, column, samples, min_count)
                axes.figure.suptitle(title, fontsize=9)
        images.append(png.getvalue())
    note = "Real rows are grey and synthetic ones orange. "
    if not has_real:
        note = "Synthetic rows only: the real ones stay at the sites. "
    note += (
        f"Identifiers, and values that fewer than {min_count} rows hold, are not shown. "
        "A histogram's end bars include the tails."
    )
    if len(shown) < len(errors):
        note += f" These are the {len(shown)} least faithful of {len(errors)} columns."
    return Section("Columns", note, images)


def _bars(axes: Axes, column: Column, samples: Samples, min_count: int, agreed_only: bool) -> None:
    size = len(column.levels) + 1
    counts = {k: np.bincount(v.astype(np.int64), minlength=size) for k, v in samples.items()}
    first = next(iter(counts.values()))
    may_show = (first >= min_count) & ((counts["synthetic"] > 0) | (not agreed_only))
    named = [code for code in np.argsort(-first, kind="stable") if code and may_show[code]]
    named = named[:_MAX_LEVELS]
    bars = np.array([[*c[named], c[1:].sum() - c[named].sum(), c[0]] for c in counts.values()])
    labels = [*(_short(column.levels[code - 1], 18) for code in named), "(other)", "(missing)"]
    used = np.flatnonzero(bars.any(axis=0))
    height = 0.8 / len(samples)
    for number, (name, values) in enumerate(samples.items()):
        places = np.arange(len(used)) - 0.4 + height * (number + 0.5)
        axes.barh(places, bars[number, used] / len(values), height, color=_COLOURS[name])
    axes.set_yticks(range(len(used)), [labels[place] for place in used], fontsize=7)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _histogram(axes: Axes, column: Column, samples: Samples, min_count: int) -> None:
    known = {name: values[~np.isnan(values)] for name, values in samples.items()}
    if any(len(known[name]) < len(values) for name, values in samples.items()):
        shares = (f"{np.isnan(values).mean():.1%} {name}" for name, values in samples.items())
        axes.set_xlabel(f"missing: {', '.join(shares)}", fontsize=7)
    first = np.sort(next(iter(known.values())))
    if len(first) < 2 * min_count:
        axes.text(0.5, 0.5, "too few values to show", ha="center")
        axes.set(xticks=[], yticks=[])
        return
    tail = max(min_count - 1, len(first) // 200)
    edges = _edges(first[tail], first[-1 - tail], column)
    places = edges / 86_400 if column.kind == "date" else edges
    for name, values in known.items():
        counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0]
        if name == "real":
            counts[counts < min_count] = 0
        shares_of_rows = counts / len(samples[name])
        axes.stairs(shares_of_rows, places, fill=name == "real", color=_COLOURS[name], lw=1.3)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if column.kind == "date":
        axes.set_xlim(max(places[0], -719_162), min(places[-1], 2_932_896))  # Years 1 to 9999.
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=column.kind == "integer"))


def _edges(low: float, high: float, column: Column) -> np.ndarray:
    """Round edges: they give away no row's value, and whole numbers fall evenly into the bins."""
    unit = 86_400 if column.kind == "date" and high - low > _BINS * 86_400 else 1
    is_whole = column.kind != "number"
    low, high = (low - 1, high + 1) if low == high else (low / unit, high / unit)
    locator = MaxNLocator(_BINS, steps=[1, 2, 5, 10], integer=is_whole)
    ticks = np.asarray(locator.tick_values(low, high))
    return unit * (np.append(ticks, 2 * ticks[-1] - ticks[-2]) - 0.5 * is_whole)


def _short(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"
