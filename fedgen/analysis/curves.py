"""Kaplan-Meier curves, from counts on a grid of times."""

import numpy as np
import pandas as pd
from scipy import stats

from fedgen.analysis.asking import Ask, NamedSums
from fedgen.analysis.queries.event_counts import EventCounts
from fedgen.analysis.study import Study
from fedgen.errors import FedgenError

_COLUMNS = ["group", "time", "at_risk", "events", "estimate", "se"]


def survival_curves(study: Study, ask: Ask, people: NamedSums, min_count: int) -> pd.DataFrame:
    """`people` is the total of `LevelPeople`."""
    if people["rows"][0] > people["people"][0]:
        raise FedgenError(
            "survival takes one row a person, and these people have several. "
            "Use cox, whose errors are clustered by person."
        )
    total = ask(EventCounts(study=study))
    counts, least_followed = total["counts"].round(), min_count + round(total["moved"][0])
    bins = np.array(study.variables[study.outcomes[0]].bins)
    rows = []
    for name, (censored, events) in zip(study.group_names, counts, strict=True):
        if not (steps := _steps(bins, censored, events, min_count, least_followed)):
            raise FedgenError(
                f"The curve of {name!r} has no step that rests on {min_count} people or more."
            )
        rows += [(name, *step) for step in steps]
    table = pd.DataFrame(rows, columns=_COLUMNS).set_index(["group", "time"])
    # The interval is symmetric in log(-log(estimate)), so that it stays between 0 and 1.
    inside = table["estimate"].where(table["estimate"].between(0, 1, inclusive="neither"))
    power = np.exp(stats.norm.ppf(0.975) * table["se"] / (inside * np.log(inside)))
    return table.assign(low=inside ** (1 / power), high=inside**power)


def _steps(
    bins: np.ndarray, censored: np.ndarray, events: np.ndarray, min_count: int, least_followed: int
) -> list[tuple[float, int, int, float, float]]:
    """The curve is computed on all bins, and told only where enough events lie between."""
    at_risk = (censored + events)[::-1].cumsum()[::-1]
    # Those who are censored inside a wide bin were at risk for about half of it.
    exposed = at_risk[: len(bins)] - censored[: len(bins)] * (bins[:, 1] > bins[:, 0]) / 2
    failed = events[: len(bins)]
    survivors = exposed - failed
    estimates = np.divide(survivors, exposed, out=np.ones(len(bins)), where=failed > 0).cumprod()
    terms = np.divide(failed, exposed * survivors, out=np.zeros(len(bins)), where=survivors > 0)
    errors = estimates * terms.cumsum() ** 0.5
    steps, start, told_at_risk = [], 0, int(at_risk[0])
    # The curve ends where too few are followed through a whole bin.
    followed = np.where(bins[:, 1] > bins[:, 0], at_risk[1 : len(bins) + 1], at_risk[: len(bins)])
    for end in _step_ends(failed[followed >= least_followed], min_count):
        # A few censored people stay in the count at risk until more have joined them.
        if told_at_risk - at_risk[start] >= min_count:
            told_at_risk = int(at_risk[start])
        in_step = int(failed[start : end + 1].sum())
        steps.append((bins[end, 1], told_at_risk, in_step, estimates[end], errors[end]))
        start, told_at_risk = end + 1, told_at_risk - in_step
    return steps


def _step_ends(events: np.ndarray, min_count: int) -> list[int]:
    """Returns each step's last bin. The last step takes in all that remains."""
    if 0 < events.sum() < min_count or not len(events):
        return []
    ends, since = [], 0
    for number, count in enumerate(events):
        since += count
        if since >= min_count and events[number + 1 :].sum() >= min_count:
            ends.append(number)
            since = 0
    return [*ends, len(events) - 1]
