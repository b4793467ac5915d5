"""The report of a sweep: runs that differ only in their seed are trials of one setting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.progress import log
from fedgen.report import plots
from fedgen.report.csv import write_csv
from fedgen.report.glossary import meanings
from fedgen.report.page import PageSection, write_page
from fedgen.report.run import TRAFFIC, series
from fedgen.report.scores import formatted
from fedgen.runs.folder import RunFolder
from fedgen.runs.sweep_folder import SweepFolder

# A sweeper searches by the first of these that a run has.
HEADLINES = (
    "downstream.accuracy",
    "generator.cas",
    "generator.classifier_score",
    "generator.final",
)
_MAX_LINES = 6


def write_sweep_report(root: Path) -> Path:
    """Write `report.html`, `summary.csv` (a line a setting), its plot, and `runs.csv`."""
    runs = _finished_runs(root)
    settings = distinguishing(pd.DataFrame([_flat_settings(run) for run in runs]).fillna(""))
    scores = pd.DataFrame([_numbers(run) for run in runs]).dropna(axis=1, how="all")
    keys = [settings[key] for key in settings]
    grouped = scores.groupby(keys, sort=False)
    means, deviations, trials = grouped.mean(), grouped.std(), grouped.size().rename("trials")

    beside = [means.add_suffix(".mean"), deviations.add_suffix(".std")]
    summary = pd.concat([trials, pd.concat(beside, axis=1).sort_index(axis=1)], axis=1)
    write_csv(root / "summary.csv", summary.reset_index())
    identity = [{"run": str(r.path.relative_to(root)), "seed": r.settings().seed} for r in runs]
    write_csv(root / "runs.csv", pd.concat([pd.DataFrame(identity), settings, scores], axis=1))

    explained = meanings()
    shown = [key for key in scores if not key.startswith("site.")]
    means, deviations = means[shown], deviations[shown]
    sections = list(_tables(means, deviations, trials))
    if bars := _bars(means, deviations):
        write_atomically(root / "summary.png", bars[0])
        sections.append(PageSection("Final scores", images=bars))
    sections += _curves(runs, settings)
    if rows := [(job.job, job.outcome, job.reason) for job in SweepFolder(root).unfinished()]:
        sections.insert(0, PageSection("Without a result", header=("Job", "", "Why"), rows=rows))
    glossary = [(key, explained.get(key, "")) for key in shown]
    sections.append(PageSection("Meanings", header=("Score", "Meaning"), rows=glossary))
    note = f"{len(runs)} runs. Each figure is the mean ± standard deviation over its trials."
    write_page(page := root / "report.html", "fedgen sweep", note, sections)
    return page


def distinguishing(settings: pd.DataFrame) -> pd.DataFrame:
    """The few keys that tell the rows apart. A key that merely follows from others is left out."""
    kept: list[str] = []
    groups = 1
    # The screen follows from an attack, which says more.
    for key in sorted(settings, key=lambda key: ("." in key, key == "screen")):
        if (count := len(settings[[*kept, key]].drop_duplicates())) > groups:
            kept, groups = [*kept, key], count
    return settings[kept or ["data"]]


def _finished_runs(root: Path) -> list[RunFolder]:
    def in_job_order(path: Path) -> tuple[Path, int, str]:
        number = path.name.partition("_")[0]
        return path.parent, int(number) if number.isdecimal() else 0, path.name

    runs: dict[str, RunFolder] = {}
    for path in sorted((file.parent for file in root.rglob("run.json")), key=in_job_order):
        if not (run := RunFolder(path)).is_finished:
            log.warning("Left out %s, which is not finished.", path)
            continue
        trial = run.settings().model_dump_json(exclude={"output_dir", "tracker", "objective"})
        if (first := runs.setdefault(trial, run)) is not run:
            log.warning("Left out %s, which has the settings and seed of %s.", path, first.path)
    if not runs:
        raise FedgenError(f"There is no finished run in {root}.")
    return list(runs.values())


def _flat_settings(run: RunFolder) -> dict[str, str]:
    incidental = {"seed", "output_dir", "runtime", "tracker", "objective"}
    tree = run.settings().model_dump(mode="json", exclude=incidental)
    tree = {key: {"name": "none"} if value is None else value for key, value in tree.items()}
    flat = pd.json_normalize(tree).iloc[0]
    return {str(k).removesuffix(".name"): str(v) for k, v in flat.items()}


def _numbers(run: RunFolder) -> dict[str, float]:
    return {key: value for key, value in run.metrics().items() if isinstance(value, int | float)}


def _labels(settings: pd.DataFrame) -> list[str]:
    return [
        " ".join(f"{key}={value}" for key, value in row.items() if value)
        for row in settings.to_dict("records")
    ]


def _tables(
    means: pd.DataFrame, deviations: pd.DataFrame, trials: pd.Series
) -> Iterator[PageSection]:
    """One table for each family of scores, such as `generator.*`."""

    def cell(mean: float, deviation: float) -> str:
        spread = "" if pd.isna(deviation) else f"\N{NBSP}±\N{NBSP}{formatted(float(deviation), 2)}"
        return "" if pd.isna(mean) else formatted(float(mean)) + spread

    for family in dict.fromkeys(key.partition(".")[0] for key in means):
        table = trials.reset_index()
        for key in (key for key in means if key.startswith(f"{family}.")):
            short = key.partition(".")[2]
            table[key if short in table else short] = list(map(cell, means[key], deviations[key]))
        yield PageSection(family.capitalize(), header=list(table), rows=table.to_numpy().tolist())


def _bars(means: pd.DataFrame, deviations: pd.DataFrame) -> list[bytes]:
    labels = _labels(means.index.to_frame())
    means, deviations = means.set_axis(labels), deviations.set_axis(labels)
    shown = {key: means[key].notna() for key in HEADLINES if key in means}
    return [plots.bars(k, means[k][rows], deviations[k][rows]) for k, rows in shown.items()]


def _curves(runs: Sequence[RunFolder], settings: pd.DataFrame) -> Iterator[PageSection]:
    """The first keys choose a section, until a plot has few enough lines to read."""
    depth = 0
    while len(settings.iloc[:, depth:].drop_duplicates()) > _MAX_LINES:
        if depth == len(settings.columns) - 1:
            break
        depth += 1
    titles = _labels(settings.iloc[:, :depth]) or [""] * len(runs)
    lines: dict = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for run, title, label in zip(runs, titles, _labels(settings.iloc[:, depth:]), strict=True):
        for (stage, name), values in series(run.history()).items():
            if name in TRAFFIC:
                continue
            lines[title][f"{stage}: {name}"][label].append(values)
    for title, figures in lines.items():
        pictures = [
            plots.curves(name, {k: pd.concat(v, axis=1).sort_index() for k, v in trials.items()})
            for name, trials in figures.items()
        ]
        yield PageSection(f"Rounds {title}".strip(), images=pictures)
