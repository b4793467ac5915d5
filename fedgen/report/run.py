"""The report of one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fedgen.files import write_atomically
from fedgen.report import plots
from fedgen.report.happened import happened_section
from fedgen.report.page import PageSection, write_page
from fedgen.report.scores import alerts, log_scores, scores_section
from fedgen.report.verdict import verdicts_in
from fedgen.runs.folder import RunFolder

_BOOKKEEPING = ("stage", "round", "clients", "seconds", "missed", "undone")
TRAFFIC = ("exchanges", "bytes_down", "bytes_up")
_WARNINGS_OF_A_KIND = 100


def write_report(
    folder: RunFolder,
    metrics: Mapping[str, Any],
    extra: Sequence[PageSection],
    split: pd.DataFrame,
    absences: Sequence[tuple[str, str, str]] = (),
    warnings: Mapping[str, Sequence[str]] | None = None,
) -> None:
    settings, history = folder.settings(), folder.history()
    curves = [
        plots.curves(f"{stage}: {name}", {name: values.to_frame()}, "round", name)
        for (stage, name), values in series(history).items()
        if name not in TRAFFIC
    ]
    sections = [PageSection("Warning", alert) for alert in alerts(metrics)]
    sections += [happened_section(folder, metrics, warnings), *extra]
    sections += [*_warning_sections(warnings or {}), scores_section(metrics)]
    if split.shape[1] > 1:
        sections.append(
            PageSection("Split", "What each client trains on.", [plots.heat_map(split)])
        )
    note = "Losses are the clients' mean. A classifier's round 0 is after any pre-training."
    sections.append(PageSection("Rounds", note, curves))
    missed = [
        (line["stage"], line["round"], client, reason)
        for line in history
        for client, reason in line.get("missed", {}).items()
    ]
    missed += [(x["stage"], x["round"], "all", x["undone"]) for x in history if "undone" in x]
    missed += [(purpose, "", client, why) for purpose, client, why in absences]
    if missed:
        sections.append(
            PageSection("Missed rounds", header=("Stage", "Round", "Client", "Why"), rows=missed)
        )
    for section in extra:
        for name, content in section.files.items():
            write_atomically(folder.path / name, content)
    tree = settings.model_dump(mode="json")
    sections.append(PageSection("Settings", code=yaml.safe_dump(tree, allow_unicode=True)))
    chosen = ("data", "partition", "generator", "downstream")
    subtitle = "  ".join(f"{group}={(tree[group] or {'name': 'none'})['name']}" for group in chosen)
    write_page(
        folder.report,
        "fedgen run",
        f"{subtitle}  seed={settings.seed}",
        sections,
        verdicts_in(metrics),
    )


def _warning_sections(by_kind: Mapping[str, Sequence[str]]) -> list[PageSection]:
    rows: list[tuple[object, str]] = []
    for texts in by_kind.values():
        rows += [(len(texts), texts[0]), *(("", text) for text in texts[1:_WARNINGS_OF_A_KIND])]
    return [PageSection("Warnings", header=("Of this kind", "Warning"), rows=rows)] if rows else []


def ensure_report(folder: RunFolder) -> Path:
    """A finished run keeps its own report, whose pictures of real rows cannot be drawn again."""
    metrics = folder.metrics() if folder.has_metrics else {}
    if not (folder.has_metrics and folder.report.exists()):
        write_report(folder, metrics, [], pd.DataFrame())
    log_scores(metrics)
    return folder.report


def series(history: Sequence[Mapping[str, Any]]) -> dict[tuple[str, str], pd.Series]:
    """Values by round, for each stage and figure."""
    lines: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for line in history:
        stage = "downstream" if line["stage"] in ("initial", "pretrain") else line["stage"]
        for name, value in line.items():
            if name not in _BOOKKEEPING:
                lines[stage, name][line["round"]] = value
    return {key: pd.Series(values, dtype=float) for key, values in lines.items()}
