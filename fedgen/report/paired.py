"""Differences between settings, seed by seed.

A seed decides the split, which moves all methods' scores together. Pairing takes that out.
"""

import pandas as pd
from scipy import stats

from fedgen.report.trials import Trials

COLUMNS = ("difference", "std", "low", "high", "pairs")


def difference(trials: Trials, score: str, runs: pd.Index, controls: pd.Index) -> dict[str, float]:
    """The mean and deviation over the seeds that both have, and the mean's 95% interval."""

    def by_seed(chosen: pd.Index) -> pd.Series:
        return trials.scores[score][chosen].groupby(trials.seeds[chosen]).mean()

    gaps = (by_seed(runs) - by_seed(controls)).dropna()
    mean, margin = gaps.mean(), gaps.sem() * stats.t.ppf(0.975, max(1, len(gaps) - 1))
    values = mean, gaps.std(), mean - margin, mean + margin, len(gaps)
    return dict(zip(COLUMNS, values, strict=True))


def paired_differences(trials: Trials) -> pd.DataFrame:
    """Each setting against the first that differs from it in one key, or else the very first."""
    settings = trials.settings[trials.keys]
    runs_of = {tuple(runs.iloc[0]): runs.index for _, runs in settings.groupby(trials.keys)}
    in_order = sorted(runs_of, key=lambda setting: runs_of[setting][0])
    rows = []
    for score in trials.headlines:
        for number, setting in enumerate(in_order[1:], start=1):
            controls: dict[str, tuple[str, ...]] = {}
            for earlier in in_order[:number]:
                if len(changes := _changes(trials.keys, setting, earlier)) == 1:
                    controls.setdefault(next(iter(changes)), earlier)
            for control in list(controls.values()) or in_order[:1]:
                changes = _changes(trials.keys, setting, control)
                against = " ".join(f"{key}={value}" for key, value in changes.items())
                named = dict(zip(trials.keys, setting, strict=True))
                gap = difference(trials, score, runs_of[setting], runs_of[control])
                if gap["pairs"]:
                    rows.append(named | {"against": against, "score": score} | gap)
    return pd.DataFrame(rows, columns=[*trials.keys, "against", "score", *COLUMNS])


def _changes(keys: list[str], setting: tuple[str, ...], control: tuple[str, ...]) -> dict[str, str]:
    """The control's values, where they are not the setting's."""
    return {key: old for key, new, old in zip(keys, setting, control, strict=True) if new != old}
