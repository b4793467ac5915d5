"""Tells a broken round from an honest one by the rounds before it, and by its own sites.

SGD and gradients have no tight bound as Adam has, and an update can be a thousand times too large
within `Screen`'s limits. These checks need only totals, so they hold under secure aggregation.
"""

import math
from collections.abc import Collection

from fedgen.tensors import Tensors

_TIMES_RECENT, _RECENT_ROUNDS = 20, 5
_TIMES_HIGHEST = 3
_TIMES_TYPICAL = 5
# Keeps the logarithm finite, and lies above the rounding of a secure total.
_SHORTEST = 1e-6


def length(tensors: Tensors, names: Collection[str], before: Tensors | None = None) -> float:
    """The Euclidean length of those named, or of their change from `before`.

    Arrays that a strategy sends in place of the weights `before` count as a change.
    """
    start = before or {}
    parts = (
        tensor.cpu().float() - start.get(name, 0)
        for name, tensor in tensors.items()
        if name in names or (start and name not in start and tensor.ndim)
    )
    return max(_SHORTEST, math.hypot(*(float(part.norm()) for part in parts)))


def is_sudden(pace: float, earlier: list[float]) -> bool:
    return pace > _TIMES_RECENT * max(earlier[-_RECENT_ROUNDS:])


def is_record(pace: float, earlier: list[float], times: float = _TIMES_HIGHEST) -> bool:
    """Gradients spike in a run that has converged, but stay near their size at its start."""
    return pace > times * max(earlier)


def is_lopsided(total_length: float, mean_log_length: float) -> bool:
    """Whether a few sites' updates dwarf the rest.

    The mean of updates is no longer than their mean length, which is near their geometric mean
    length unless some stand out. One in ten that is 1,000 times too long only doubles the latter.
    """
    return math.log(total_length / _TIMES_TYPICAL) > mean_log_length
