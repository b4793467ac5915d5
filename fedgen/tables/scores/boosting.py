"""XGBoost, as every score uses it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

_LARGEST = float(np.finfo(np.float32).max)
# Splitting off one category at a time overfits less than splitting sets, and so detects more.
_ONE_HOT = {"max_cat_to_onehot": 256}


@dataclass(frozen=True)
class Effort:
    rounds: int
    depth: int
    bins: int
    max_rows: int


# XGBoost's own defaults, for the scores that fit one model or a few.
FULL = Effort(rounds=100, depth=6, bins=256, max_rows=100_000)
# For those that fit two models a column.
LIGHT = Effort(rounds=15, depth=5, bins=64, max_rows=5_000)


def matrix(
    features: np.ndarray, is_category: np.ndarray, labels: np.ndarray | None = None
) -> xgboost.DMatrix:
    return xgboost.DMatrix(
        np.clip(features, -_LARGEST, _LARGEST),
        labels,
        feature_types=["c" if flag else "q" for flag in is_category],
        enable_categorical=True,
        nthread=1,
    )


def fit(rows: xgboost.DMatrix, classes: int | None, effort: Effort) -> xgboost.Booster:
    """A classifier of labels 0 to `classes` - 1, or with None a regressor."""
    task: dict[str, Any] = {"objective": "binary:logistic" if classes else "reg:squarederror"}
    if classes is not None and classes > 2:
        task = {"objective": "multi:softprob", "num_class": classes}
    settings = {"max_depth": effort.depth, "max_bin": effort.bins, "nthread": 1, "verbosity": 0}
    return xgboost.train(task | settings | _ONE_HOT, rows, effort.rounds)
