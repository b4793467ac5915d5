"""`fedgen.evaluate` for people and related tables, which are all at hand."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.related.agreement import agree
from fedgen.related.people import People
from fedgen.related.queries.relation_sums import Relations
from fedgen.related.scores.comparison import compare
from fedgen.related.scores.scoring import read_like
from fedgen.related.scores.verdicts import judge
from fedgen.related.sources.tables import read_people
from fedgen.related.summary import Summary
from fedgen.report.verdict import Audit
from fedgen.scoring.findings import Findings
from fedgen.site.in_process import InProcess
from fedgen.site.policy import ReleasePolicy
from fedgen.tables.person.finding import with_people
from fedgen.tables.read import read_table
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.report.audit import UNKNOWN_PERSON
from fedgen.tables.report.review import Review


def evaluate_people(real: Any, synthetic: Any, holdout: Any, settings: Settings) -> Findings:
    data = settings.data
    for other in (synthetic, holdout):
        is_same = isinstance(other, Mapping) and isinstance(real, Mapping) and {*other} == {*real}
        if other is not None and not is_same and any(isinstance(t, Mapping) for t in (real, other)):
            raise FedgenError("The real, synthetic and held-out data must have the same tables.")
    if isinstance(real, Mapping):
        people = read_people(real, data, Dictionary())
    else:
        table = with_people(read_table(real, data.columns), data, Dictionary())
        people = People.of_one_table(table, data.person or "")
    # Nothing leaves here, so no value is too rare to compare.
    settings = settings.changed("data", min_count=1, find_rules=False)
    schema = agree(InProcess({"real": people}, ReleasePolicy(settings)).federation())
    layout = schema.layout
    fake = Summary(schema, read_like(layout, synthetic, data.columns))
    unseen = people.take(np.arange(0)).joined(layout)
    if holdout is not None:
        unseen = read_like(layout, holdout, data.columns)
    summaries = Summary(schema, people.joined(layout)), Summary(schema, unseen)
    relations = Relations.of(*summaries, {"profiles": fake.profiles()}, 1)
    reviews = {
        name: Review.of_tables(summaries[0].table(name), fake.table(name), data.min_count, None)
        for name in layout.tree
    }
    scores = compare(relations, fake)
    judged = judge(fake, reviews, scores, relations, summaries[0])
    judged.add_audit(Audit(untested=None if people.identity.is_known else UNKNOWN_PERSON))
    return Findings(judged.metrics | scores.metrics, judged.sections)
