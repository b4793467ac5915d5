"""`fedgen.evaluate`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.errors import FedgenError
from fedgen.files import write_atomically

if TYPE_CHECKING:
    from fedgen.report.page import Section
    from fedgen.tables.read.reading import Source
    from fedgen.tables.scores.comparison import Comparison

_MIN_COUNT = 5


@dataclass(frozen=True)
class Evaluation:
    """`metrics` has the scores, and `verdict.fidelity` and `verdict.disclosure`.

    `KEY.reason` explains a verdict, or why a score is None.
    """

    metrics: dict[str, Any]
    _subtitle: str = field(repr=False, compare=False)
    _sections: "Sequence[Section]" = field(repr=False, compare=False)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `metrics.json` and `report.html` into `folder`, and return the report's path."""
        from fedgen.report.page import write_page
        from fedgen.report.scores import scores_section
        from fedgen.report.verdict import verdicts_in

        check_destination(path := Path(folder).expanduser())
        sections, verdicts = (
            [*self._sections, scores_section(self.metrics)],
            verdicts_in(self.metrics),
        )
        write_page(path / "report.html", "fedgen evaluation", self._subtitle, sections, verdicts)
        text = json.dumps(self.metrics, indent=2, allow_nan=False)
        write_atomically(path / "metrics.json", text + "\n")
        return path / "report.html"


def evaluate(
    real: "Source | Mapping[str, Source]",
    synthetic: "Source | Mapping[str, Source]",
    *,
    holdout: "Source | Mapping[str, Source] | None" = None,
    target: str | None = None,
    columns: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    person: str | None = None,
    order: str | Mapping[str, str] | None = None,
    keys: Mapping[str, str | None] | None = None,
) -> Evaluation:
    """Score a synthetic table. Each table is a DataFrame, a file or a folder of files.

    `real` is what the generator trained on, and `holdout` real rows that it never saw. `target`
    is a column to predict. `columns` overrides how columns are read, as `data.columns` does.
    Related tables are dicts of tables. `person`, `order` and `keys` are those of `data`.

    >>> fedgen.evaluate(train, model.sample(len(train)), holdout=test, target="income").metrics
    """
    from fedgen.config.columns_file import read_columns_file

    if isinstance(columns, str | os.PathLike):
        columns = read_columns_file(Path(columns))
    if person is None and not any(isinstance(own, Mapping) for own in (real, synthetic, holdout)):
        if order or keys:
            raise FedgenError("`order` and `keys` need `person`, or dicts of related tables.")
        return _evaluate_rows(real, synthetic, holdout, target, columns)
    if target is not None:
        raise FedgenError("People and related tables are scored without a `target`.")

    from fedgen.config.compose import compose
    from fedgen.related.scores.evaluation import evaluate_people

    reading = {"columns": columns, "person": person, "order": order, "keys": keys}
    settings = compose(["data=tables"]).changed("data", **reading)
    findings = evaluate_people(real, synthetic, holdout, settings)
    return Evaluation(findings.metrics, "Synthetic people against real ones.", findings.sections)


def _evaluate_rows(
    real: Any, synthetic: Any, holdout: Any, target: str | None, columns: Mapping[str, Any] | None
) -> Evaluation:
    from fedgen.progress import log
    from fedgen.tables.read import read_table
    from fedgen.tables.read.columns import MODELLED
    from fedgen.tables.scores.closeness import is_copy
    from fedgen.tables.scores.comparison import compare
    from fedgen.tables.scores.report import judge
    from fedgen.tables.scores.review import Review
    from fedgen.tables.scores.suite import table_scores

    table = read_table(real, columns, label="the real table")
    kinds = {name: kind for name, kind in table.kinds.items() if kind in MODELLED}
    if kinds and (names := [name for name, kind in table.kinds.items() if kind == "id"]):
        log.info("Not scored, as identifiers, names or free text: %s", ", ".join(names))
    # Identifiers may be absent. Where they are there, they tell whose rows are whose.
    read = {name: kind for name, kind in table.kinds.items() if name in kinds or kind == "id"}
    fake = read_table(synthetic, columns, read, label="the synthetic table") if kinds else table
    unseen = None
    if kinds and holdout is not None:
        unseen = read_table(holdout, columns, kinds, label="the holdout")
    tables = compare(table, fake, unseen, target=None if target is None else str(target))
    review = Review.of_tables(table, fake, _MIN_COUNT, target and table.column(str(target)))
    findings = judge(review, table_scores(tables), is_copy=is_copy(tables))
    return Evaluation(findings.metrics, _sizes(tables), findings.sections)


def _sizes(tables: "Comparison") -> str:
    sizes = f"{len(tables.synthetic):,} synthetic rows against {len(tables.real):,} real rows"
    if tables.holdout is None:
        return f"{sizes}. With no holdout, the scores flatter a generator that copies its rows."
    return f"{sizes} and a holdout of {len(tables.holdout):,}."


def check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FedgenError(f"{folder} is a file. Name a folder for the report.")
    if (folder / "run.json").exists():
        raise FedgenError(f"{folder} holds a run, whose report would be lost. Name another folder.")
