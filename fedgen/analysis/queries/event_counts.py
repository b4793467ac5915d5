"""Events and censorings, by group and bin of time."""

import numpy as np

from fedgen.analysis.asking import AnalysisQuery, NamedSums
from fedgen.analysis.cases import Cases


class EventCounts(AnalysisQuery):
    def count(self, cases: Cases, min_count: int) -> NamedSums:
        study, cases = self.study, cases.complete()
        highs = [high for _, high in study.variables[study.outcomes[0]].bins]
        # The last bin is for times beyond the agreed ones.
        bins = np.searchsorted(highs, cases.values[:, study.outcomes[0]])
        groups, events = cases.groups(study), cases.events(study)
        counts = np.zeros((len(study.group_names), 2, len(highs) + 1))
        for group, is_event in np.ndindex(counts.shape[:2]):
            chosen = (groups == group) & (events == is_event)
            if 0 < len(np.unique(cases.people[chosen])) < min_count:
                what = "events" if is_event else "censored times"
                raise study.error((), f"A group's {what} rest on fewer than {min_count} people.")
            pooled = _pooled(bins[chosen], cases.people[chosen], min_count)
            counts[group, is_event] = np.bincount(pooled, minlength=len(highs) + 1)
        # The most events and censored times that the last pools have moved.
        return {"counts": counts, "moved": np.array([2 * (min_count - 1)])}


def _pooled(bins: np.ndarray, people: np.ndarray, min_count: int) -> np.ndarray:
    """Joins neighbouring bins until each has enough people. Their rows go to the middle one."""
    pools: list[np.ndarray] = []
    is_waiting = np.zeros(len(bins), bool)
    for number in np.unique(bins):
        is_waiting |= bins == number
        if len(np.unique(people[is_waiting])) >= min_count:
            pools.append(is_waiting)
            is_waiting = np.zeros(len(bins), bool)
    if pools:
        pools[-1] |= is_waiting
    moved = bins.copy()
    for pool in pools:
        moved[pool] = np.sort(bins[pool])[pool.sum() // 2]
    return moved


QUERY = EventCounts
