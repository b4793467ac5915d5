"""Looks for real people in a table model's file, and in samples of it."""

from collections.abc import Iterator

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.protocol.federation import Federation
from fedgen.report.verdict import Audit, Fault, percent
from fedgen.scoring.evaluator import Evaluator
from fedgen.tables.agree.declared import declared_specs
from fedgen.tables.queries.exposure import Exposure
from fedgen.tables.read import Table, column_key
from fedgen.tables.report.disclosure_verdict import copy_faults
from fedgen.tables.schema import TableSchema
from fedgen.tensors import Tensors
from fedgen.text.identifiers import is_personal

_SAMPLES = 2_000
_CLEAN = "The model file holds no identifier, and no category that too few people have."
UNKNOWN_PERSON = (
    "Nothing says who a person is, so the checks took each row for another one. A pass takes "
    "data.person=COLUMN or data.one_row_per_person=true."
)


def audit(generator: Generator, evaluator: Evaluator) -> Audit:
    settings, samples = evaluator.settings, {}
    has_scores = evaluator.split is not None or evaluator.sites_with_holdout
    if not (settings.evaluation.generator and has_scores):
        with seeded(settings.seed, "audit"):
            samples = {"rows": generator.draw(_SAMPLES).features}
    return audit_table(generator.schema, evaluator.federation, samples)


def audit_without_counts(federation: Federation) -> Audit:
    """All that can be said where the sites give no exact counts."""
    return Audit(untested=None if federation.knows_people else UNKNOWN_PERSON)


def audit_table(schema: TableSchema, federation: Federation, samples: Tensors) -> Audit:
    query = Exposure(table=schema, samples=samples)
    try:
        total = federation.total(query, query.zero(), everyone=True).sum
    except FedgenError as error:
        why = " ".join(str(error).split())
        return Audit(untested=f"The sites could not check the model file: {why}")
    faults = list(_stored_values(total.holders, total.identifiers, federation))
    faults += copy_faults(min(1, int(total.copies[""]) / _SAMPLES))
    return Audit(tuple(faults), _CLEAN, audit_without_counts(federation).untested)


def _stored_values(
    holders: Tensors, identifiers: Tensors, federation: Federation
) -> Iterator[Fault]:
    specs, generator = declared_specs(federation), federation.settings.stage("generator")
    for name, people in holders.items():
        spec = specs.get(column_key(name))
        if spec is not None and spec.values is not None:
            continue
        if identifiers[name]:
            sentence = (
                f"The values of {name!r} are identifiers. Give it `kind: id` in data.columns."
            )
            yield Fault("fail", 1, sentence, (name,))
        if rare := int((people < federation.min_count).sum()):
            sentence = (
                f"The model file holds {rare:,} values of {name!r} that fewer than "
                f"{federation.min_count} people have."
            )
            # A loaded model may have its values from other people than today's.
            yield Fault("warn" if generator.load else "fail", rare / len(people), sentence, (name,))


def audit_samples(real: Table, synthetic: Table) -> Audit:
    """Where both tables are at hand, and the generator is not."""
    faults = []
    for name in (name for name, kind in real.kinds.items() if kind.is_identifier):
        drawn, known = synthetic.frame[name].dropna(), real.frame[name].dropna()
        found = drawn[drawn.isin(known)]
        # Any two tables may count from P1, or have an Anna. None but the real one has an address.
        if personal := list(filter(is_personal, found.unique())):
            share = found.isin(personal).sum() / len(synthetic)
            sentence = f"In {percent(share)} of the samples, {name!r} is a real person's."
            faults.append(Fault("fail", share, sentence, (name,)))
    return Audit(tuple(faults), untested=None if real.identity.is_known else UNKNOWN_PERSON)
