"""A membership-inference audit: do the synthetic rows betray who was in the training set?"""

import numpy as np
from scipy import stats

from fedgen.tables.scores.closeness import Space
from fedgen.tables.scores.comparison import Comparison, Undefined
from fedgen.tables.scores.primitives import aligned_counts, attack_auc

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
    members, others = aligned_counts(suspicion[:count], suspicion[count:])
    auc = attack_auc(members, others, confidence)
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
