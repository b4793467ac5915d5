"""Do the synthetic rows give real people away? Three attacks try."""

from collections.abc import Iterator

from fedgen.report.verdict import Fault, Verdict, percent
from fedgen.tables.report.review import Review
from fedgen.tables.scores import gaps
from fedgen.tables.scores.histograms import cells_of
from fedgen.tables.scores.primitives import is_surely_more
from fedgen.tables.scores.suite import Scores

# The share of the synthetic rows, beyond chance, from which copies fail. Fewer warn.
COPIES_FAIL = 0.02
# A membership attack that beats chance warns. It fails if it surely reaches one of these.
AUC_FAIL, PRECISION_FAIL = 0.55, 0.6
# The share of a synthetic column that values of single people may fill.
DOMINATED_WARN, DOMINATED_FAIL = 0.01, 0.1
_DOMINATED_RISK = 1e-3
NO_GUARANTEE = "That is no guarantee: other attacks may reveal more."


def disclosure_verdict(scores: Scores, review: Review, why_no_audit: str | None = None) -> Verdict:
    faults = [
        *copy_faults(scores.get("excess_copies")),
        *_membership(scores),
        *dominated_values(review),
    ]
    tested = []
    if scores.get("excess_copies") is not None:
        tested.append(
            "Synthetic rows copy, or nearly copy, a real row no more than chance explains."
        )
    if has_people(review):
        tested.append("No column is filled with values that belong mostly to one person.")
    if (auc := scores["membership_auc"]) is None:
        why = why_no_audit or scores["membership_auc.reason"]
        others = [] if faults else tested
        return Verdict.of(
            faults, "", "\n".join([f"The membership attack did not run. {why}", *others])
        )
    tested.append(
        "An attack could not tell which real rows were trained on. Its AUC was "
        f"{auc:.2f} ({scores['membership_auc_low']:.2f} to {scores['membership_auc_high']:.2f}), "
        "where 0.5 is chance."
    )
    return Verdict.of(faults, "\n".join([*tested, NO_GUARANTEE]))


def has_people(review: Review) -> bool:
    """Whether some real person is known to have several rows."""
    everyone = None if review.real is None else cells_of(review.real, "all")
    return everyone is not None and bool(everyone.people < everyone.rows)


def dominated_values(review: Review) -> Iterator[Fault]:
    """Values of which one real person has most rows, and which many synthetic people are given."""
    if review.real is None or not has_people(review):
        return
    everyone, real_people = (
        cells_of(review.synthetic, "all"),
        cells_of(review.real, "all").people,
    )
    # Rows that stand alone are measured against a second sample of as many people as the real one.
    odds = float(everyone.people[0] / real_people[0]) if everyone.people < everyone.rows else 1
    for axis in review.grid.axes:
        real, drawn = (
            cells_of(counts, "values", axis) for counts in (review.real, review.synthetic)
        )
        is_dominated = (real.rows >= max(2, review.min_count)) & (real.effective_people < 2)
        is_dominated &= is_surely_more(drawn.people, real.people, odds, _DOMINATED_RISK)
        share = float(gaps.shares(review.synthetic, "values", axis)[is_dominated].sum())
        if share >= DOMINATED_WARN:
            sentence = (
                f"In {percent(share)} of the samples, {axis.name!r} has a value that belongs "
                "mostly to one real person."
            )
            yield Fault(
                "fail" if share >= DOMINATED_FAIL else "warn", share, sentence, (axis.name,)
            )


def copy_faults(share: float | None) -> Iterator[Fault]:
    if share:
        sentence = (
            f"Beyond what chance explains, {percent(share)} of the synthetic rows copy, or nearly "
            "copy, a real row."
        )
        yield Fault("fail" if share >= COPIES_FAIL else "warn", share, sentence)


def _membership(scores: Scores) -> Iterator[Fault]:
    if scores["membership_leak"]:
        auc, precision = scores["membership_auc"], scores["membership_precision"]
        is_grave = (
            scores["membership_auc_low"] >= AUC_FAIL
            or scores["membership_precision_low"] >= PRECISION_FAIL
        )
        sentence = (
            "An attack told which real rows were trained on better than chance. Its AUC was "
            f"{auc:.2f}, and {percent(precision)} of its surest guesses were right, where chance "
            "gives half."
        )
        yield Fault("fail" if is_grave else "warn", 2 * auc - 1, sentence)
