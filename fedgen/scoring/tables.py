"""Scores of a table generator."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from fedgen.compute import seeded
from fedgen.data.sources.uci import usual_target
from fedgen.data.tables import Table, read_table
from fedgen.data.tables.columns import MODELLED
from fedgen.metrics.tables import Comparison, Scores, compare, table_scores
from fedgen.metrics.tables.suite import with_final
from fedgen.models.base import Generator
from fedgen.progress import log
from fedgen.report import tables as report
from fedgen.schema.tables.schema import TableSchema
from fedgen.scoring import table_sites
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings

if TYPE_CHECKING:
    from fedgen.apps.site import Site

_MIN_SAMPLES, _MAX_SAMPLES = 1_000, 200_000
# What can be said with a test set and without the training rows.
_AGAINST_TEST = ("shape", "trend", "detection", "target", "resemblance")
# What the shared generator and a site's own are both given, against the site's holdout.
_AGAINST_HOLDOUT = ("shape", "trend", "resemblance")
_LEARNED = ("detection", "target", "utility")
_DISCLOSURE = ("copies", "closest", "membership", "privacy")


def score(generator: Generator, evaluator: Evaluator, findings: Findings) -> None:
    log.info("Scoring the generator")
    settings, tables = evaluator.settings, _compare(generator, evaluator)
    if evaluator.split is not None:
        scores, sections = table_scores(tables), []
    else:
        by_site, why_not = table_sites.ask_sites(generator, evaluator)
        scores = table_sites.averaged(by_site, why_not)
        if evaluator.test_rows is not None:
            scores = _prefer_test(scores, table_scores(tables, _AGAINST_TEST))
        findings.metrics |= table_sites.flattened(by_site)
        sections = report.site_sections({c.name: (c.holdout_rows, s) for c, s in by_site.items()})
    findings.metrics |= {f"generator.{key}": value for key, value in scores.items()}
    findings.sections += [report.audit_section(scores), *sections]
    has_real = evaluator.split is not None or evaluator.test_rows is not None
    findings.sections.append(
        report.column_section(tables, settings.data.min_count, has_real=has_real, agreed_only=True)
    )


def score_round(generator: Generator, evaluator: Evaluator) -> dict[str, float]:
    if evaluator.split is None and evaluator.test_rows is None:
        return {}
    scores = table_scores(_compare(generator, evaluator), _AGAINST_HOLDOUT)
    return {key: value for key, value in scores.items() if isinstance(value, float)}


def score_at_site(site: "Site") -> dict[str, Any]:
    """The shared generator, and one trained on this site's rows alone, against its holdout."""
    settings, schema = site.settings, cast(TableSchema, site.schema)
    train, holdout = (_agreed(rows, schema) for rows in (site.rows.train, site.rows.holdout))
    if len(holdout) < settings.data.min_count:
        return {}

    def scored(generator: Generator, measures: tuple[str, ...]) -> Scores:
        synthetic = _draw(generator, settings.evaluation.samples, len(train))
        tables = compare(train, synthetic, holdout, target=_target(schema), seed=settings.seed)
        tables = replace(tables, audits=int(site.request.fields["audits"]))
        scores = table_scores(replace(tables, real=tables.unseen()), _AGAINST_HOLDOUT)
        return table_sites.numbers_only(with_final(scores | table_scores(tables, measures)))

    answer = {"shared": scored(cast(Generator, site.model()), _LEARNED + _DISCLOSURE), "alone": {}}
    try:
        answer["alone"] = scored(table_sites.train_alone(site, train), _LEARNED)
    except Exception as error:  # The shared generator's scores are still worth having.
        log.warning("%s could not train a generator on its rows alone: %s", site.name, error)
    return answer


def _compare(generator: Generator, evaluator: Evaluator) -> Comparison:
    """With the training rows if they are at hand, else the test set, else the samples alone."""
    settings, schema = evaluator.settings, cast(TableSchema, evaluator.schema)
    with seeded(settings.seed, "scores", "draw"):
        frame = _draw(generator, settings.evaluation.samples, evaluator.train_rows)
    synthetic = read_table(frame, kinds=schema.column_kinds)
    real = unseen = evaluator.test_rows
    if evaluator.split is not None:
        pooled = evaluator.split.pooled()
        real, unseen = pooled.train, unseen or pooled.holdout
    return compare(
        _agreed(real or synthetic, schema),
        synthetic,
        _agreed(unseen, schema) if unseen else None,
        target=_target(schema, usual_target(settings.data.name)),
        seed=settings.seed,
    )


def _draw(generator: Generator, asked: int | None, rows: int) -> pd.DataFrame:
    count = asked or min(max(rows, _MIN_SAMPLES), _MAX_SAMPLES)
    return generator.schema.decode(generator.draw(count).features)


def _agreed(rows: object, schema: TableSchema) -> Table:
    return cast(Table, rows).as_kinds(schema.column_kinds)


def _target(schema: TableSchema, usual: str | None = None) -> str | None:
    target = schema.target or usual
    return target if schema.column_kinds.get(target or "") in MODELLED else None


def _prefer_test(at_sites: Scores, on_test: Scores) -> Scores:
    """The test set stands in for the training rows there, so training on it proves nothing."""
    replaced = {key.removesuffix(".reason") for key in on_test}
    kept = {k: v for k, v in at_sites.items() if k.removesuffix(".reason") not in replaced}
    merged = on_test | kept
    return with_final({k: v for k, v in merged.items() if not k.startswith(("trtr", "final"))})
