"""The two verdicts on people, from the checks of a single table and two attacks on whole people.

A table is checked with each row's context beside it. So the checks of pairs reach across tables,
and from one row to the next.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedgen.related.layout import Layout
from fedgen.related.queries.relation_sums import Relations
from fedgen.related.scores.combinations import lost_combinations
from fedgen.related.scores.row_checks import broken_relations, copied_rows
from fedgen.related.scores.structure import broken_structure, lost_forms
from fedgen.related.scores.succession import lost_succession
from fedgen.related.summary import Summary
from fedgen.report.page import PageSection
from fedgen.report.verdict import Fault, Verdict, percent
from fedgen.scoring.findings import Findings
from fedgen.tables.report import column_report
from fedgen.tables.report import disclosure_verdict as disclosure
from fedgen.tables.report import fidelity_verdict as fidelity
from fedgen.tables.report.review import Review
from fedgen.tables.report.sections import rule_sections, threshold_section
from fedgen.tables.scores.primitives import is_surely_more

# The chance of a false alarm in the count of near copies.
_RISK = 0.005


def judge(
    synthetic: Summary,
    reviews: Mapping[str, Review],
    scores: Findings,
    real: Relations,
    real_rows: Summary | None = None,
) -> Findings:
    """`real_rows` are given if they are at hand."""
    layout, sides = synthetic.schema.layout, real_rows and (real_rows, synthetic)
    faults = [*broken_structure(synthetic.joined), *lost_forms(synthetic.schema, synthetic.joined)]
    for name, fault in lost_succession(real.moments, synthetic):
        faults += _named([fault], layout, name)
    exposed = list(_attacks(scores.metrics, *real.people))
    sections: list[PageSection] = []
    for name, review in reviews.items():
        if not len(review.samples):
            faults.append(Fault("fail", 1, f"No synthetic person has a row in {name}."))
            continue
        if sides:
            faults += _named(list(broken_relations(*sides, name)), layout, name)
            combinations = lost_combinations(*sides, name, review.min_count)
            faults += _named(list(combinations), layout, name)
            exposed += _named(list(copied_rows(*sides, name)), layout, name)
        given, label = layout.given_columns(name).keys(), name or "people"
        table_faults = _of_table(fidelity.fidelity_faults(review), layout, name)
        faults += _named(table_faults, layout, name)
        exposed += _named(
            _of_table(list(disclosure.dominated_values(review)), layout, name), layout, name
        )
        columns = column_report.column_section(review, table_faults)
        columns = replace(columns, charts=[c for c in columns.charts if c.title not in given])
        parts = [
            columns,
            *column_report.pair_sections(review, table_faults),
            *rule_sections(review.rules),
        ]
        sections += [replace(part, title=f"{part.title}: {label}") for part in parts]
    filled = {name: review for name, review in reviews.items() if len(review.samples)}
    untested = next(filter(None, map(fidelity.untested, filled.values())), None)
    tested = (
        "No column, pair of columns or number of rows a parent is much further from the real "
        "people's than chance explains.\nPairs include a row's cells with those of its "
        "ancestors, of earlier tables and of the row before it.\n"
        "Every link names a row, and no key repeats."
    )
    if any(review.rules for review in reviews.values()):
        tested += "\nThe samples keep every rule."
    metrics = Verdict.of(faults, tested, untested).metrics("fidelity")
    on_disclosure = _disclosure(exposed, scores.metrics, has_rows=sides is not None)
    metrics |= on_disclosure.metrics("disclosure")
    for name, review in filled.items() if on_disclosure.level == "pass" else ():
        part = column_report.sample_section(review, np.ones(len(review.samples), bool))
        rows = [row for row in part.rows if row[0] not in layout.given_columns(name)]
        sections.append(replace(part, title=f"{part.title}: {name or 'people'}", rows=rows))
    return Findings(metrics, [*scores.sections, *sections, threshold_section()])


def _of_table(faults: list[Fault], layout: Layout, table: str) -> list[Fault]:
    """A given column is judged in its own table."""
    given = layout.given_columns(table).keys()
    return [fault for fault in faults if not fault.columns or fault.columns - given]


def _named(faults: list[Fault], layout: Layout, table: str) -> list[Fault]:
    prefix = "" if layout.is_one_table else f"{table}: "
    return [fault._replace(sentence=prefix + fault.sentence) for fault in faults]


def _attacks(scores: Mapping[str, float], seen: int, unseen: int) -> Iterator[Fault]:
    if not seen or not unseen:
        return
    auc, lowest = scores["person_membership_auc"], scores["person_membership_auc_low"]
    if lowest > 0.5:
        sentence = (
            "An attack told which real people were trained on better than chance. Its AUC was "
            f"{auc:.2f}, where 0.5 is chance."
        )
        yield Fault("fail" if lowest >= disclosure.AUC_FAIL else "warn", 2 * auc - 1, sentence)
    share, chance = scores["near_copies"], scores["near_copies_holdout"]
    if is_surely_more(round(share * seen), round(chance * unseen), seen / unseen, _RISK):
        sentence = (
            f"A synthetic person nearly copies {percent(share)} of the training people, against "
            f"{percent(chance)} of the held-out ones."
        )
        excess = share - chance
        yield Fault("fail" if excess >= disclosure.COPIES_FAIL else "warn", excess, sentence)


def _disclosure(faults: list[Fault], scores: Mapping[str, float | None], has_rows: bool) -> Verdict:
    if (auc := scores["person_membership_auc"]) is None:
        untested = f"The attacks on people did not run. {scores['person_membership_auc.reason']}"
        if (share := scores["near_copies"]) is not None:
            untested += (
                f"\nA synthetic person nearly copies {percent(share)} of the training people. "
                "Only a holdout can tell how much of that is chance."
            )
        return Verdict.of(faults, "", untested)
    tested = (
        "Synthetic people nearly copy real ones no more than chance explains.",
        "Single rows copy one person's no more than chance explains."
        if has_rows
        else "People were compared by their whole histories, and not row by row.",
        "No column is filled with values that belong mostly to one person.",
        f"An attack could not tell which real people were trained on. Its AUC was {auc:.2f}, "
        "where 0.5 is chance.",
        disclosure.NO_GUARANTEE,
    )
    return Verdict.of(faults, "\n".join(tested))
