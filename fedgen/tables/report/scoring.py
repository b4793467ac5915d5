"""Scores of a table generator."""

from itertools import combinations
from typing import cast

from fedgen.compute import seeded
from fedgen.data.source import source_of
from fedgen.learning.model import Generator
from fedgen.privacy.budget import is_checked
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings
from fedgen.tables.read import Table, read_table
from fedgen.tables.report import by_site
from fedgen.tables.report import sections as report
from fedgen.tables.report.fidelity_verdict import fidelity_faults
from fedgen.tables.report.private_verdict import SAMPLES, DrawnTable, private_verdict
from fedgen.tables.report.review import AskCounts, Review, ask_counts
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores.closeness import is_copy
from fedgen.tables.scores.comparison import Comparison, compare
from fedgen.tables.scores.samples import as_agreed, draw_frame, scored_target
from fedgen.tables.scores.suite import RESEMBLANCE, Scores, table_scores, with_final

# What can be said with a test set and without the training rows.
_AGAINST_TEST = ("shape", "trend", "detection", "target", "resemblance")
_NO_COUNTS = "Under privacy=dp the sites send no exact counts, and there is no data.test_path."
NO_PRIVATE_SCORES = (
    "Under privacy=dp the sites return no scores. What protects their rows is the run's epsilon."
)


def score(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    _review(generator, evaluator, findings, ask_counts)


def score_privately(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    """Against the real rows that are at hand, or else against noisy sums from the sites."""
    why_no_audit = NO_PRIVATE_SCORES if evaluator.split is None else None
    review = _review(generator, evaluator, findings, lambda *_: (None, _NO_COUNTS), why_no_audit)
    if is_checked(evaluator.settings):
        drawn = {"": _drawn_table(generator, evaluator)}
        verdict = private_verdict(drawn, evaluator.federation, fidelity_faults(review))
        findings.metrics |= verdict.metrics("fidelity")


def _review(
    generator: Generator,
    evaluator: Evaluator,
    findings: Findings,
    ask: AskCounts,
    why_no_audit: str | None = None,
) -> Review:
    schema, samples = cast(TableSchema, evaluator.schema), _draw(generator, evaluator)
    tables, split, sections = _compare(samples, evaluator), evaluator.split, []
    if split is not None:
        scores = table_scores(tables)
    else:
        scores, replies = by_site.ask_sites(generator, evaluator)
        if evaluator.test_rows is not None:
            scores = _prefer_test(scores, table_scores(tables, _AGAINST_TEST))
        findings.metrics |= by_site.flattened(replies)
        sections = report.site_sections(
            {c.name: (c.holdout_rows, dict(s)) for c, s in replies.items()}
        )
    pooled, test = cast(Table, split and split.pooled().train), cast(Table, evaluator.test_rows)
    review = Review.of_run(samples, schema, evaluator.federation, pooled=pooled, test=test, ask=ask)
    judged = report.judge(
        review,
        scores,
        prefix="generator.",
        is_copy=None if split is None else is_copy(tables),
        why_no_audit=why_no_audit,
    )
    findings.metrics |= judged.metrics
    findings.sections += [*judged.sections, *sections]
    return review


def score_round(generator: Generator, evaluator: Evaluator) -> dict[str, float]:
    if evaluator.split is None and evaluator.test_rows is None:
        return {}
    scores = table_scores(_compare(_draw(generator, evaluator), evaluator), RESEMBLANCE)
    return {key: value for key, value in scores.items() if isinstance(value, float)}


def _drawn_table(generator: Generator, evaluator: Evaluator) -> DrawnTable:
    schema = cast(TableSchema, evaluator.schema)
    with seeded(evaluator.settings.seed, "scores", "check"):
        rows = generator.draw(SAMPLES).features
    names = {i: repr(c.name) for i, c in enumerate(schema.columns) if c.kind.is_modelled}
    pairs = list(combinations(names, 2))
    with_target = [pair for pair in pairs if schema.target_index in pair]
    return DrawnTable(rows, schema.columns, names, pairs, with_target)


def _draw(generator: Generator, evaluator: Evaluator) -> Table:
    settings = evaluator.settings
    with seeded(settings.seed, "scores", "draw"):
        frame = draw_frame(generator, settings.evaluation.samples, evaluator.train_rows)
    return read_table(frame, kinds=cast(TableSchema, evaluator.schema).column_kinds)


def _compare(synthetic: Table, evaluator: Evaluator) -> Comparison:
    """With the training rows if they are at hand, else the test set, else the samples alone."""
    settings, schema = evaluator.settings, cast(TableSchema, evaluator.schema)
    real = unseen = evaluator.test_rows
    if evaluator.split is not None:
        pooled = evaluator.split.pooled()
        real, unseen = pooled.train, unseen or pooled.holdout
    return compare(
        as_agreed(real or synthetic, schema),
        synthetic,
        as_agreed(unseen, schema) if unseen else None,
        target=scored_target(schema, source_of(settings.data).usual_target),
        seed=settings.seed,
    )


def _prefer_test(at_sites: Scores, on_test: Scores) -> Scores:
    """Test-set scores replace the sites'. `trtr` is dropped: it would train on the test set."""
    replaced = {key.removesuffix(".reason") for key in on_test}
    kept = {k: v for k, v in at_sites.items() if k.removesuffix(".reason") not in replaced}
    merged = on_test | kept
    return with_final({k: v for k, v in merged.items() if not k.startswith(("trtr", "final"))})
