"""The verdicts of a private run on people. The sites give only noisy sums for them."""

from itertools import combinations

from torch import Tensor

from fedgen.compute import seeded
from fedgen.related.model import RelatedModel
from fedgen.related.private.model import encoded_sample
from fedgen.report.verdict import Verdict
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings
from fedgen.tables.report.private_verdict import SAMPLES, DrawnTable, private_verdict
from fedgen.tables.report.scoring import NO_PRIVATE_SCORES


def score(generator: RelatedModel, evaluator: Evaluator, findings: Findings) -> None:
    with seeded(evaluator.settings.seed, "scores", "check"):
        drawn = encoded_sample(generator, SAMPLES)
    tables = {name: _drawn_table(generator, name, rows) for name, rows in drawn.items()}
    findings.metrics |= private_verdict(tables, evaluator.federation).metrics("fidelity")
    findings.metrics |= Verdict(None, (NO_PRIVATE_SCORES,)).metrics("disclosure")


def _drawn_table(generator: RelatedModel, name: str, rows: Tensor) -> DrawnTable:
    """A row's cells are paired with one another, with its ancestors', and each with its last."""
    schema, network = generator.schema, generator.network(name)
    layout, start = schema.layout, network.context
    names = {
        place: repr(layout.qualified(name, column.name))
        for place, column in enumerate(network.schema.columns)
        if place >= start and column.name in layout.kinds[name] and column.kind.is_modelled
    }
    pairs, succession = list(combinations(names, 2)), []
    if (context := schema.contexts.get(name)) is not None:
        previous = {start + of: place for place, of in context.echoes.items() if of is not None}
        succession = [(previous[place], place) for place in names if place in previous]
        above = dict(enumerate(map(repr, context.ancestor_names)))
        pairs += [(first, second) for first in above for second in names]
        names |= above | {first: f"the previous {names[second]}" for first, second in succession}
    return DrawnTable(rows, network.schema.columns, names, [*pairs, *succession], succession)
