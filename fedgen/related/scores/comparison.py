"""The scores, from the real side's sums and the synthetic people."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from fedgen.related.layout import count_of
from fedgen.related.queries.relation_sums import Relations
from fedgen.related.scores.structure import orphans
from fedgen.related.shared_layout import in_words
from fedgen.related.summary import Summary, correlations
from fedgen.report.page import PageSection
from fedgen.scoring.findings import Findings
from fedgen.tables.columns import Column
from fedgen.tables.scores.primitives import attack_auc, gap

_NO_HOLDOUT = "There is no holdout. A site keeps one if it has 50 people."
_CONFIDENCE = 0.99


class TableErrors(NamedTuple):
    """In percent. The top table has only the first."""

    column_error: float | None
    children_error: float | None = None
    ancestor_error: float | None = None
    succession_error: float | None = None


def compare(real: Relations, synthetic: Summary) -> Findings:
    layout, findings = synthetic.schema.layout, Findings()
    errors = _by_table(real, synthetic)
    findings.record("orphans", orphans(synthetic.joined))
    for key, values in zip(TableErrors._fields, zip(*errors.values(), strict=True), strict=True):
        known = [value for value in values if value is not None]
        summed_up = max if key == "children_error" else np.mean
        findings.record(key, float(summed_up(known)) if known else None, "Too few rows show it.")
    _record_nearness(findings, *(real.distances[part].numpy() for part in ("train", "holdout")))
    rows = [
        (name or "people", *("" if value is None else f"{value:.1f}" for value in error))
        for name, error in errors.items()
    ]
    header: tuple[str, ...] = ("Table", "Columns", "Rows a parent", "With ancestors", "Succession")
    note = " ".join([*in_words(layout), "These are each table's errors, in percent."])
    findings.sections.append(PageSection("People and their rows", note, header=header, rows=rows))
    return findings


def _by_table(real: Relations, synthetic: Summary) -> dict[str, TableErrors]:
    schema, moments = synthetic.schema, synthetic.moments()
    gaps = {
        name: {
            column.name: _gap(column, cells)
            for column, cells in zip(table.columns, synthetic.encoded[name].T, strict=True)
            if column.kind.is_modelled
        }
        for name, table in schema.tables.items()
    }
    children = {k.table: gaps[k.parent].pop(count_of(k.table), None) for k in schema.layout.links}
    errors = {}
    for name, table_gaps in gaps.items():
        keys = [key for key in (f"ancestor:{name}", f"succession:{name}") if key in moments]
        errors[name] = TableErrors(
            float(np.mean(list(table_gaps.values()))) if table_gaps else None,
            children.get(name),
            *(_correlation_error(real.moments[key], moments[key]) for key in keys),
        )
    return errors


def _gap(column: Column, encoded: Tensor) -> float:
    """Kolmogorov-Smirnov for numbers, and total variation for the categories that are known."""
    size = column.missing + 1
    counts = np.array(column.counts), np.bincount(encoded.long(), minlength=size)
    real, synthetic = (side[:size] / max(1e-9, side[:size].sum()) for side in counts)
    return float(100 * gap(real, synthetic, is_ordered=column.kind.is_ordered))


def _correlation_error(real: Tensor, synthetic: Tensor) -> float | None:
    """Most pairs are unrelated, so each counts by the square of its larger correlation."""
    expected, found = correlations(real), correlations(synthetic)
    weights = expected.square().maximum(found.square())
    if not expected.any():
        return None
    return float(100 * (weights * (expected - found).abs()).sum() / weights.sum())


def _record_nearness(findings: Findings, train: np.ndarray, holdout: np.ndarray) -> None:
    # The nearest are the most suspect, so the cells are turned round.
    seen, unseen = train[-2::-1], holdout[-2::-1]
    auc = attack_auc(seen, unseen, _CONFIDENCE) if seen.any() and unseen.any() else None
    findings.record("person_membership_auc", auc and auc.estimate, _NO_HOLDOUT)
    if auc:
        findings.record("person_membership_auc_low", auc.low)
    for key, side in (("near_copies", train), ("near_copies_holdout", holdout)):
        share = float(side[-1] / side[:-1].sum()) if side.any() else None
        findings.record(key, share, _NO_HOLDOUT if side is holdout else "There are too few people.")
