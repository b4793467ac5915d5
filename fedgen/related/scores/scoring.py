"""Scores of a run's generator. The real side comes from the sites' sums alone."""

from typing import Any

from fedgen.compute import derive_seed
from fedgen.learning.model import Generator
from fedgen.learning.spec import ModelSpec
from fedgen.related.agreement import about_table
from fedgen.related.joined import Joined
from fedgen.related.layout import Layout
from fedgen.related.model import RelatedModel
from fedgen.related.people import People
from fedgen.related.queries.relation_sums import Relations, RelationSums
from fedgen.related.scores.comparison import compare
from fedgen.related.scores.verdicts import judge
from fedgen.related.sources.tables import read_tables
from fedgen.related.summary import Summary
from fedgen.related.synthesizer import PeopleSynthesizer
from fedgen.report.verdict import Audit
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings
from fedgen.tables.read import read_table
from fedgen.tables.report.audit import audit_table
from fedgen.tables.report.review import Review
from fedgen.tensors import zeros_like

_MAX_ROWS = 50_000


def score(generator: RelatedModel, evaluator: Evaluator, findings: Findings) -> None:
    schema, federation, reviews = generator.schema, evaluator.federation, {}
    real, synthetic = _sides(generator, evaluator)
    for name, table in schema.tables.items():
        with about_table(federation, schema.layout, name):
            reviews[name] = Review.of_run(synthetic.table(name), table, federation)
    scores = compare(real, synthetic)
    judged = judge(synthetic, reviews, scores, real)
    findings.metrics |= judged.metrics | {f"generator.{k}": v for k, v in scores.metrics.items()}
    findings.sections += judged.sections


def audit(generator: Generator, evaluator: Evaluator) -> Audit:
    schema, federation, audits = generator.schema, evaluator.federation, []
    for name, table in schema.tables.items():
        with about_table(federation, schema.layout, name):
            audits.append(audit_table(table, federation, {}))
    untested = next((found.untested for found in audits if found.untested), None)
    return Audit(sum((found.faults for found in audits), ()), audits[0].tested, untested)


def score_round(generator: RelatedModel, evaluator: Evaluator) -> dict[str, float]:
    metrics = compare(*_sides(generator, evaluator)).metrics
    return {key: value for key, value in metrics.items() if isinstance(value, float)}


def read_like(layout: Layout, source: Any, columns: Any = None) -> Joined:
    """A table, or a mapping of related ones, that has this layout."""
    if layout.is_one_table:
        table = read_table(source, columns)
        return People.of_one_table(table, layout.links[0].column).joined(layout)
    tables = read_tables(source, columns)
    return Joined(tables, layout)


def _sides(generator: RelatedModel, evaluator: Evaluator) -> tuple[Relations, Summary]:
    settings, schema = evaluator.settings, generator.schema
    people = schema.tables[schema.layout.top].row_count * min(1, _MAX_ROWS / evaluator.train_rows)
    sample = PeopleSynthesizer(ModelSpec.of(settings.stage("generator")), generator).sample(
        settings.evaluation.samples or max(1, round(people)),
        seed=derive_seed(settings.seed, "scores"),
    )
    synthetic = Summary(schema, read_like(schema.layout, sample))
    query = RelationSums(synthetic={"profiles": synthetic.profiles()})
    of_samples = Relations.of(synthetic, synthetic, query.synthetic, 1)
    zero = of_samples.with_tensors(zeros_like(of_samples.tensors()))
    return evaluator.federation.total(query, zero).sum, synthetic
