"""The report of a sweep."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fedgen.report.csv import write_csv
from fedgen.report.glossary import meanings
from fedgen.report.page import PageSection, write_page
from fedgen.report.paired import paired_differences
from fedgen.report.scores import formatted
from fedgen.report.sweep_plots import plot_sections
from fedgen.report.trials import Trials
from fedgen.runs.sweep_folder import SweepFolder

_PAIRED = (
    "Each setting's score less that of another, seed by seed. The mean's 95% interval runs from "
    "low to high, and does not allow for there being many comparisons."
)


def write_sweep_report(trials: Trials, panel_key: str | None = None) -> Path:
    """Writes `report.html`, `summary.csv` (a line a setting), `runs.csv` and `paired.csv`."""
    root = trials.root
    grouped = trials.scores.groupby([trials.settings[key] for key in trials.keys], sort=False)
    means, deviations, counts = grouped.mean(), grouped.std(), grouped.size().rename("trials")
    beside = [means.add_suffix(".mean"), deviations.add_suffix(".std")]
    summary = pd.concat([counts, pd.concat(beside, axis=1).sort_index(axis=1)], axis=1)
    write_csv(root / "summary.csv", summary.reset_index())
    write_csv(root / "runs.csv", trials.frame())
    write_csv(root / "paired.csv", paired := paired_differences(trials))

    shown = [key for key in trials.scores if not key.startswith("site.")]
    sections = list(_tables(means[shown], deviations[shown], counts))
    if len(paired):
        texts = paired.astype(object).map(lambda cell: "" if pd.isna(cell) else formatted(cell, 3))
        header, cells = list(paired), texts.to_numpy().tolist()
        sections.append(PageSection("Paired differences", _PAIRED, header=header, rows=cells))
    if trials.differing:
        sections.append(_differing_section(trials))
    sections += plot_sections(trials, panel_key)
    if rows := [(job.job, job.outcome, job.reason) for job in SweepFolder(root).unfinished()]:
        sections.insert(0, PageSection("Without a result", header=("Job", "", "Why"), rows=rows))
    explained = meanings()
    glossary = [(key, explained.get(key, "")) for key in shown]
    sections.append(PageSection("Meanings", header=("Score", "Meaning"), rows=glossary))
    note = f"{len(trials.runs)} runs. Each figure is the mean ± standard deviation over its trials."
    write_page(page := root / "report.html", "fedgen sweep", note, sections)
    return page


def _differing_section(trials: Trials) -> PageSection:
    """A row a key, and a column a setting."""
    table = trials.settings[trials.differing].drop_duplicates().T.reset_index()
    note = "Every key that differs, also those that a choice brought along. A column is a setting."
    return PageSection("What differs", note, rows=table.to_numpy().tolist())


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
