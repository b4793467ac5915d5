"""`fedgen.evaluate`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.errors import FedgenError
from fedgen.files import write_atomically

if TYPE_CHECKING:
    from fedgen.tables.read.reading import Source
    from fedgen.tables.scores.comparison import Comparison

_MIN_COUNT = 5


@dataclass(frozen=True)
class Evaluation:
    """`metrics` has the scores. One that cannot be computed is None, and `KEY.reason` says why."""

    metrics: dict[str, Any]
    _tables: "Comparison" = field(repr=False, compare=False)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `metrics.json` and `report.html` into `folder`, and return the report's path."""
        from fedgen.report.page import write_page
        from fedgen.report.scores import scores_section
        from fedgen.tables.scores.report import audit_section, column_section

        path, tables = Path(folder).expanduser(), self._tables
        check_destination(path)
        sizes = f"{len(tables.synthetic):,} synthetic rows against {len(tables.real):,} real rows"
        if tables.holdout is None:
            sizes += ". With no holdout, the scores flatter a generator that copies its rows."
        else:
            sizes += f" and a holdout of {len(tables.holdout):,}."
        sections = [
            scores_section(self.metrics),
            audit_section(self.metrics),
            column_section(tables, _MIN_COUNT),
        ]
        write_page(path / "report.html", "fedgen evaluation", sizes, sections)
        text = json.dumps(self.metrics, indent=2, allow_nan=False)
        write_atomically(path / "metrics.json", text + "\n")
        return path / "report.html"


def evaluate(
    real: "Source",
    synthetic: "Source",
    *,
    holdout: "Source | None" = None,
    target: str | None = None,
    columns: Mapping[str, Any] | str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Score a synthetic table. Each table is a DataFrame, a file or a folder of files.

    `real` is what the generator trained on, and `holdout` real rows that it never saw. `target`
    is a column to predict. `columns` overrides how columns are read, as `data.columns` does.

    >>> fedgen.evaluate(train, model.sample(len(train)), holdout=test, target="income").metrics
    """
    from fedgen.config.columns_file import read_columns_file
    from fedgen.progress import log
    from fedgen.tables.read import read_table
    from fedgen.tables.read.columns import MODELLED
    from fedgen.tables.scores.comparison import compare
    from fedgen.tables.scores.suite import table_scores

    if isinstance(columns, str | os.PathLike):
        columns = read_columns_file(Path(columns))
    table = read_table(real, columns, label="the real table")
    kinds = {name: kind for name, kind in table.kinds.items() if kind in MODELLED}
    if kinds and (names := [name for name, kind in table.kinds.items() if kind == "id"]):
        log.info("Not scored, as identifiers, names or free text: %s", ", ".join(names))
    fake = read_table(synthetic, columns, kinds, label="the synthetic table") if kinds else table
    unseen = None
    if kinds and holdout is not None:
        unseen = read_table(holdout, columns, kinds, label="the holdout")
    tables = compare(table, fake, unseen, target=None if target is None else str(target))
    return Evaluation(table_scores(tables), tables)


def check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FedgenError(f"{folder} is a file. Name a folder for the report.")
    if (folder / "run.json").exists():
        raise FedgenError(f"{folder} holds a run, whose report would be lost. Name another folder.")
