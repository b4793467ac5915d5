"""All the scores of a synthetic table, or some of them."""

from collections.abc import Callable, Iterable
from typing import Any

from fedgen.progress import log
from fedgen.tables.scores import closeness, detection, fidelity, membership, prediction
from fedgen.tables.scores.comparison import Comparison, Undefined

# A score that cannot be computed is None, and `KEY.reason` says why.
Scores = dict[str, Any]

# By name: what computes it, and the keys that are None when it fails.
_MEASURES: dict[str, tuple[Callable[[Comparison], float | dict[str, float]], tuple[str, ...]]] = {
    "shape": (fidelity.shape_error, ("shape_error",)),
    "trend": (fidelity.trend_error, ("trend_error",)),
    "detection": (detection.detection, ("detection_auc", "discriminability")),
    "target": (prediction.train_on_synthetic, ("tstr_auc",)),
    "copies": (closeness.exact_copies, ("exact_copies",)),
    "near copies": (closeness.near_copies, ("excess_copies",)),
    "closest": (closeness.closest_records, ("dcr_synthetic", "dcr_holdout", "dcr_nearer_train")),
    "membership": (membership.membership_audit, ("membership_auc", "membership_leak")),
    "resemblance": (fidelity.resemblance, ("resemblance",)),
    "utility": (prediction.utility, ("utility",)),
    "privacy": (prediction.attribute_privacy, ("privacy",)),
}
MEASURES = tuple(_MEASURES)
# The quick ones, which compare distributions and train nothing.
RESEMBLANCE = ("shape", "trend", "resemblance")
MAIN_KEYS = tuple(key for _, keys in _MEASURES.values() for key in keys)
_PARTS_OF_FINAL = ("resemblance", "discriminability", "utility", "privacy")


def table_scores(tables: Comparison, measures: Iterable[str] = MEASURES) -> Scores:
    scores: Scores = {}
    for measure in measures:
        compute, keys = _MEASURES[measure]
        try:
            result = compute(tables)
        except Undefined as why:
            scores |= undefined(keys, str(why))
        except Exception as error:  # One score's failure must not cost the others.
            log.warning("Could not compute %s: %s", keys[0], error)
            scores |= undefined(keys, f"It failed with a {type(error).__name__}.")
        else:
            scores |= result if isinstance(result, dict) else {keys[0]: result}
    return with_final(scores)


def with_final(scores: Scores) -> Scores:
    if not all(part in scores for part in _PARTS_OF_FINAL):
        return scores
    if absent := [part for part in _PARTS_OF_FINAL if scores[part] is None]:
        return scores | undefined(["final"], f"It needs {' and '.join(absent)}.")
    return scores | {"final": sum(scores[part] for part in _PARTS_OF_FINAL) / len(_PARTS_OF_FINAL)}


def undefined(keys: Iterable[str], reason: str) -> Scores:
    return {k: v for key in keys for k, v in ((key, None), (f"{key}.reason", reason))}
