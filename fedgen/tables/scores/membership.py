"""A membership-inference audit: do the synthetic rows betray who was in the training set?"""

import numpy as np
from scipy import stats

from fedgen.tables.scores.closeness import Space
from fedgen.tables.scores.comparison import Comparison, Undefined

# With two one-sided tests, a generator that leaks nothing is flagged once in a hundred at most.
_FALSE_ALARMS = 0.01
_MIN_ROWS, _MAX_ROWS, _MAX_BACKGROUND = 20, 2_500, 10_000
_SUREST_SHARE, _MIN_SUREST = 0.05, 15


def membership_audit(tables: Comparison) -> dict[str, float]:
    """The attacker is shown equally many training rows and holdout rows, and must tell which.

    A row looks like a member when a synthetic row is close to it, relative to how close other
    real rows are: a common row is close to everything. The AUC covers all rows. The precision of
    the surest guesses catches a generator that gives away only a few. Both are 0.5 by chance.
    """
    rng = tables.rng("membership")
    space = Space.of(tables, rng)
    count = min(len(space.real) // 2, len(space.holdout))
    count = min(count, space.affordable(_MAX_ROWS, space.synthetic))
    if count < _MIN_ROWS:
        raise Undefined(f"It needs {_MIN_ROWS} holdout rows and {2 * _MIN_ROWS} training rows.")
    suspects = np.concatenate([space.real[:count], space.holdout[:count]])
    background = space.real[count : count + _MAX_BACKGROUND]
    to_synthetic, to_real = (space.nearest(suspects, r) for r in (space.synthetic, background))
    suspicion = (to_real + 1e-6) / (to_synthetic + to_real + 2e-6)

    confidence = 1 - _FALSE_ALARMS / tables.audits
    auc = _auc_with_interval(suspicion[:count], suspicion[count:], confidence)
    guesses = max(_MIN_SUREST, round(_SUREST_SHARE * len(suspects)))
    surest = np.lexsort([rng.random(len(suspects)), -suspicion])[:guesses]
    hits = stats.binomtest(int((surest < count).sum()), guesses)
    precision = (hits.statistic, *hits.proportion_ci(confidence))
    scores = {
        f"membership_{name}{end}": float(value)
        for name, figures in (("auc", auc), ("precision", precision))
        for end, value in zip(("", "_low", "_high"), figures, strict=True)
    }
    return scores | {"membership_leak": int(max(auc[1], precision[1]) > 0.5)}


def _auc_with_interval(
    members: np.ndarray, others: np.ndarray, confidence: float
) -> tuple[float, float, float]:
    """By DeLong's method: the variance follows from each row's share of won comparisons."""
    ranks = np.split(stats.rankdata(np.concatenate([members, others])), [len(members)])
    wins = (ranks[0] - stats.rankdata(members)) / len(others)
    losses = (ranks[1] - stats.rankdata(others)) / len(members)
    error = np.sqrt(wins.var(ddof=1) / len(wins) + losses.var(ddof=1) / len(losses))
    auc = wins.mean()
    margin = stats.t.ppf((1 + confidence) / 2, len(wins) - 1) * error
    return auc, max(0.0, auc - margin), min(1.0, auc + margin)
