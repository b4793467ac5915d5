"""Can a classifier tell synthetic rows from real ones?"""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from fedgen.tables.scores import boosting
from fedgen.tables.scores.comparison import Comparison, Undefined, row_keys, some_rows

_FOLDS = 3
_MIN_ROWS, _MAX_ROWS = 20, 20_000
_TREE_COUNTS = (1, 3, 10, 30, boosting.FULL.rounds)


def detection(tables: Comparison) -> dict[str, float]:
    """On equally many real and synthetic rows, each predicted by a model that did not see it.

    The AUC is that of all the trees. Discriminability is 100 x (1 - 4 x mean (p - 0.5)^2), with p
    from as many trees as predict best: an overfitted model is sure even of two real samples.
    """
    rng = tables.rng("detection")
    real = tables.real if tables.holdout is None else tables.holdout
    count = min(len(real), len(tables.synthetic), _MAX_ROWS)
    if count < _MIN_ROWS:
        raise Undefined(f"It needs {_MIN_ROWS} real and {_MIN_ROWS} synthetic rows.")
    halves = [some_rows(rows, count, rng) for rows in (real, tables.synthetic)]
    rows, is_synthetic = np.concatenate(halves), np.repeat([0, 1], count)

    folds = _folds(halves, rng)
    chances = np.empty((len(_TREE_COUNTS), len(rows)))
    for fold in range(_FOLDS):
        held = folds == fold
        train = boosting.matrix(rows[~held], tables.is_category, is_synthetic[~held])
        model = boosting.fit(train, 2, boosting.FULL)
        test = boosting.matrix(rows[held], tables.is_category)
        chances[:, held] = [model.predict(test, iteration_range=(0, n)) for n in _TREE_COUNTS]
    best = min(chances, key=lambda chance: log_loss(is_synthetic, chance))
    return {
        "detection_auc": float(roc_auc_score(is_synthetic, chances[-1])),
        "discriminability": float(100 * (1 - 4 * np.mean((best - 0.5) ** 2))),
    }


def _folds(halves: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A real row and its copy share a fold. Apart, each would teach the wrong label for the other.

    Repeats within one table are spread over the folds, so that their frequency can be learned.
    """
    keys = [pd.Series(row_keys(half)) for half in halves]
    repeats = np.concatenate([key.groupby(key).cumcount() for key in keys])
    twins = pd.MultiIndex.from_arrays([np.concatenate(keys), repeats]).factorize()[0]
    folds = np.empty(twins.max() + 1, dtype=np.int64)
    # Dealt in turn within real, copied and synthetic rows, so that every fold is balanced.
    side = np.bincount(twins, weights=np.repeat([1, 2], len(halves[0])))
    folds[np.lexsort([rng.random(len(side)), side])] = np.arange(len(side)) % _FOLDS
    return folds[twins]
