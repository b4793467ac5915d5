"""The report of one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import yaml

from fedgen.report import plots
from fedgen.report.page import Section, write_page
from fedgen.report.scores import scores_section
from fedgen.runs.folder import RunFolder

_BOOKKEEPING = ("stage", "round", "clients", "seconds", "missed")

Series = dict[tuple[str, str], tuple[list[float], list[float]]]


def write_report(
    folder: RunFolder, metrics: Mapping[str, Any], extra: Sequence[Section], split: pd.DataFrame
) -> None:
    settings, history = folder.settings(), folder.history()
    curves = [
        plots.curves(f"{stage}: {name}", {name: line})
        for (stage, name), line in series(history).items()
    ]
    sections = [scores_section(metrics), *extra]
    if not split.empty:
        sections.append(Section("Split", "What each client trains on.", [plots.heat_map(split)]))
    note = "Losses are the clients' mean. A classifier's round 0 is after pre-training."
    sections.append(Section("Rounds", note, curves))
    missed = [
        (line["stage"], line["round"], client, reason)
        for line in history
        for client, reason in line.get("missed", {}).items()
    ]
    if missed:
        sections.append(
            Section("Missed rounds", header=("Stage", "Round", "Client", "Why"), rows=missed)
        )
    tree = settings.model_dump(mode="json")
    sections.append(Section("Settings", code=yaml.safe_dump(tree, allow_unicode=True)))
    chosen = ("data", "partition", "generator", "downstream")
    subtitle = "  ".join(f"{group}={(tree[group] or {'name': 'none'})['name']}" for group in chosen)
    write_page(folder.report, "fedgen run", f"{subtitle}  seed={settings.seed}", sections)


def series(history: Sequence[Mapping[str, Any]]) -> Series:
    """Rounds and values, by stage and figure."""
    lines: Series = defaultdict(lambda: ([], []))
    for line in history:
        stage = "downstream" if line["stage"] == "pretrain" else line["stage"]
        for name, value in line.items():
            if name not in _BOOKKEEPING:
                lines[stage, name][0].append(line["round"])
                lines[stage, name][1].append(value)
    return lines
