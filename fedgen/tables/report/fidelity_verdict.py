"""May the table be used in place of the real one? The worst column and pair decide."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedgen.report.verdict import Fault, Verdict, percent
from fedgen.tables.report.review import Review
from fedgen.tables.scores import gaps
from fedgen.tables.scores.gaps import Gap
from fedgen.tables.scores.grid import Axis
from fedgen.tables.scores.histograms import Counts, cells_of
from fedgen.tables.scores.lost_relations import lost_relations
from fedgen.tables.scores.primitives import is_surely_more

# By how much an error must pass that of a second real sample.
WARN, FAIL = 0.05, 0.15
# Lost categories or a lost tail fail from this share of the rows, and a constant column too.
LOST_FAIL = 0.05
# A real tail counts as lost if it has twice the synthetic share, and this much more.
TAIL_SURPLUS = 0.005
# Broken rules fail from this share of the rows.
BROKEN_FAIL = 0.01
# The chance that a second real sample seems to have lost a given category or tail.
_RISK = 1e-5
# With fewer real rows, or with more of them hidden by the sites, a pass would say nothing.
MIN_ROWS, MAX_HIDDEN = 50, 0.5
_NAMED = 3


def fidelity_faults(review: Review) -> list[Fault]:
    """The worst of each column, and the pairs and rules that no such fault explains."""
    faults = list(_lost_columns(review))
    for axis in review.grid.axes:
        if column_faults := list(_column_faults(review, axis)):
            faults.append(min(column_faults, key=lambda fault: fault.level != "fail"))
    faulty = {name for fault in faults for name in fault.columns}
    faults += [fault for fault in _pair_faults(review) if faulty.isdisjoint(fault.columns)]
    for rule in (rule for rule in review.rules if rule.broken):
        sentence = f"The rule {rule.rule!r} is broken in {percent(rule.broken)} of its rows."
        faults.append(
            Fault("fail" if rule.broken >= BROKEN_FAIL else "warn", rule.broken, sentence)
        )
    return faults


def fidelity_verdict(review: Review, faults: Sequence[Fault]) -> Verdict:
    return Verdict.of(faults, _tested(review), untested(review))


def worst_errors(review: Review) -> dict[str, float]:
    by_key: dict[str, Mapping[Any, Gap]] = {
        "worst_column_error": review.value_gaps,
        "worst_pair_error": review.pair_gaps,
    }
    return {key: max(gap.error for gap in found.values()) for key, found in by_key.items() if found}


def untested(review: Review) -> str | None:
    if review.real is None:
        return f"The samples were not compared with real rows. {review.source}"
    if (
        people := min(cells_of(c, "all").people[0] for c in (review.real, review.synthetic))
    ) < MIN_ROWS:
        return f"Only gross faults show in {people} rows or people. A pass takes {MIN_ROWS}."
    if (hidden := _hidden(review, review.real)[0]) > MAX_HIDDEN:
        return (
            f"The sites hid {percent(hidden)} of their rows, in cells with fewer than "
            f"{review.min_count}. With aggregation=secure, they can all be compared."
        )
    return None


def _hidden(review: Review, real: Counts) -> tuple[float, float]:
    """The mean share of the real rows that the sites left out, of columns and of pairs."""
    axes = [axis for axis in review.grid.axes if axis.name in review.value_gaps]
    columns = [gaps.shares(real, "shape", axis).sum() for axis in axes]
    pairs = real["pairs"].sum(axis=(1, 2)) / cells_of(real, "all").rows
    return 1 - float(np.mean(columns or 1)), 1 - float(pairs.mean() if len(pairs) else 1)


def _tested(review: Review) -> str:
    if review.real is None:
        return ""
    sentences = [f"No column or pair is much further from {review.source} than chance explains."]
    if review.value_gaps:
        name, gap = max(review.value_gaps.items(), key=lambda item: item[1].error)
        sentences.append(f"The worst column is {name!r}, with an error of {percent(gap.error)}.")
    if review.pair_gaps:
        (a, b), gap = max(review.pair_gaps.items(), key=lambda item: item[1].error)
        sentences.append(f"The worst pair is {a!r} and {b!r}, with {percent(gap.error)}.")
    sentences.append(
        "No check found an emptied or constant column, or a lost category, tail or relation."
    )
    if review.rules:
        sentences.append("The samples keep every rule.")
    if max(hidden := _hidden(review, review.real)) >= WARN:
        sentences.append(
            f"The sites hid {percent(hidden[0])} of their rows in the columns' histograms, and "
            f"{percent(hidden[1])} in those of pairs, so errors may be larger."
        )
    if len(review.grid.paired) < len(review.grid.axes):
        sentences.append(f"Pairs were checked among {len(review.grid.paired)} of the columns.")
    if ids := [name for name, kind in review.samples.kinds.items() if kind.is_identifier]:
        sentences.append(f"Identifiers and placeholders were not compared: {_listed(ids)}.")
    return "\n".join(sentences)


def _lost_columns(review: Review) -> Iterator[Fault]:
    """Those of which the schema kept nothing."""
    for name, kind in review.samples.kinds.items():
        if name == review.target and not kind.is_modelled:
            yield Fault(
                "fail", 1, f"The target {name!r} has no real values in the samples.", (name,)
            )
        elif kind.is_empty and review.real is None:
            yield _emptied(name, None)
        elif review.real and (filled := review.real.get(f"lost:{name}", [0])[0]):
            yield _emptied(name, filled / cells_of(review.real, "all").rows[0])


def _emptied(name: str, real_share: float | None) -> Fault:
    said = f"The column {name!r} is empty in the samples"
    if real_share is None:
        return Fault("fail", 1, f"{said}.", (name,))
    sentence = f"{said}, but filled in {percent(real_share)} of the real rows."
    return Fault("fail" if real_share >= LOST_FAIL else "warn", real_share, sentence, (name,))


def _column_faults(review: Review, axis: Axis) -> Iterator[Fault]:
    """The most telling come first."""
    name, real, synthetic = axis.name, review.real, review.synthetic
    values = review.samples.frame[name].nunique()
    if real is None:
        if values == 0:
            yield _emptied(name, None)
        elif values == 1 and not cells_of(synthetic, "filled", axis).rows[1]:
            is_sure = name == review.target or review.suppressed.get(name, 0) >= LOST_FAIL
            sentence = f"The column {name!r} has one value in all samples."
            yield Fault("fail" if is_sure else "warn", 0.5, sentence, (name,))
        return
    filled, own_filled = (cells_of(counts, "filled", axis) for counts in (real, synthetic))
    real_share, own_share = (share.rows[0] / share.rows.sum() for share in (filled, own_filled))
    odds = cells_of(real, "all").people[0] / cells_of(synthetic, "all").people[0]
    if not values and is_surely_more(filled.people[0], 0, odds, _RISK):
        yield _emptied(name, real_share)
    if gap := review.value_gaps.get(name):
        odds = filled.people[0] / own_filled.people[0]
        others = cells_of(real, "shape", axis).people[cells_of(synthetic, "shape", axis).rows == 0]
        if values == 1 and is_surely_more(others.sum(), 0, odds, _RISK):
            sentence = (
                f"The column {name!r} has one value in all samples, but another in "
                f"{percent(gap.error)} of the real rows."
            )
            is_grave = gap.error >= LOST_FAIL or name == review.target
            yield Fault("fail" if is_grave else "warn", gap.error, sentence, (name,))
        if axis.is_category:
            yield from _lost_categories(axis, real, synthetic, odds)
        if gap.excess >= WARN:
            yield _of_gap(gap, f"The distribution of {name!r}", name)
        if not axis.is_category:
            yield from _lost_tails(axis, real, synthetic, odds)
    if (gap := gaps.empty_gap(axis, real, synthetic)).excess >= WARN:
        sentence = (
            f"The column {name!r} is empty in {percent(1 - own_share)} of the samples, and in "
            f"{percent(1 - real_share)} of the real rows."
        )
        yield Fault("fail" if gap.excess >= FAIL else "warn", gap.error, sentence, (name,))


def _pair_faults(review: Review) -> Iterable[Fault]:
    """One for each pair that is far off, or has lost a relation."""
    if review.real is None:
        return ()
    faults = {
        (a, b): _of_gap(gap, f"The relation between {a!r} and {b!r}", a, b)
        for (a, b), gap in review.pair_gaps.items()
        if gap.excess >= WARN
    }
    for (a, b), kept, error in lost_relations(review.grid, review.real, review.synthetic):
        if review.pair_gaps[a, b].excess < FAIL:
            sentence = (
                f"The real rows show a relation between {a!r} and {b!r} beyond doubt, and the "
                f"samples keep {percent(kept)} of it."
            )
            faults[a, b] = Fault("fail", error, sentence, (a, b))
    return faults.values()


def _of_gap(gap: Gap, subject: str, *columns: str) -> Fault:
    sentence = (
        f"{subject} is off by {percent(gap.error)} of the rows. A second real sample would stay "
        f"under {percent(gap.chance)}."
    )
    return Fault("fail" if gap.excess >= FAIL else "warn", gap.error, sentence, columns)


def _lost_categories(axis: Axis, real: Counts, synthetic: Counts, odds: float) -> Iterator[Fault]:
    """The last cell, of all other categories, can be lost too."""
    drawn = cells_of(synthetic, "shape", axis)
    is_lost = is_surely_more(cells_of(real, "shape", axis).people, 0, odds, _RISK)
    is_lost &= drawn.rows == 0
    shares = gaps.shares(real, "shape", axis) * is_lost
    # A second real sample would lack many of the rarest too, but hardly a twentieth of the rows.
    shares[-1] *= shares[-1] >= LOST_FAIL
    if share := float(shares.sum()):
        order = np.argsort(-shares[: axis.named], kind="stable")
        names = [axis.levels[code] for code in order if shares[code]]
        sentence = (
            f"The samples lack categories of {axis.name!r} that {percent(share)} of the real rows "
            f"have{': ' + _listed(names) if names else ', each of them rare'}."
        )
        is_grave = shares[:-1].sum() >= LOST_FAIL
        yield Fault("fail" if is_grave else "warn", share, sentence, (axis.name,))


def _lost_tails(axis: Axis, real: Counts, synthetic: Counts, odds: float) -> Iterator[Fault]:
    for part, limit in (
        ("outer_tails", "every synthetic value"),
        ("inner_tails", "99% of the synthetic values"),
    ):
        first, second = (gaps.shares(counts, part, axis) for counts in (real, synthetic))
        held, drawn = (cells_of(counts, part, axis).people for counts in (real, synthetic))
        is_lost = is_surely_more(held, drawn, odds, _RISK)
        is_lost &= first >= 2 * second + TAIL_SURPLUS
        for side in np.flatnonzero(is_lost):
            tail, where = (("lower", "below"), ("upper", "above"))[side]
            sentence = (
                f"The {tail} tail of {axis.name!r} is lost: {percent(first[side])} of the real "
                f"values lie {where} {limit}."
            )
            is_grave = first[side] - second[side] >= LOST_FAIL
            yield Fault("fail" if is_grave else "warn", first[side], sentence, (axis.name,))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(map(repr, names[:_NAMED])) + more
