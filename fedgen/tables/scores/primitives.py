"""What all scores are built from, for rows and for people: a gap, a neighbour and an attack."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

_BLOCK = 2**16
# A near copy is this many times nearer to one real row than to the next.
NEAR = 3


def gap(real: np.ndarray, synthetic: np.ndarray, *, is_ordered: bool) -> np.ndarray:
    """Between shares, over the last axis: Kolmogorov-Smirnov if ordered, else total variation.

    Real shares may add up to less than 1, where a site has hidden cells. The gap is then the least
    that the other cells prove.
    """
    surplus = real - synthetic
    if not is_ordered:
        return surplus.clip(min=0).sum(axis=-1)
    from_below, from_above = surplus.cumsum(axis=-1), surplus[..., ::-1].cumsum(axis=-1)
    return np.maximum(from_below, from_above).max(axis=-1, initial=0)


def aligned_counts(*samples: np.ndarray) -> list[np.ndarray]:
    """Returns how often each sample has each value that any has, in rising order."""
    codes, values = pd.factorize(np.concatenate(samples), sort=True)
    parts = np.split(codes, np.cumsum([len(sample) for sample in samples])[:-1])
    return [np.bincount(part, minlength=len(values)) for part in parts]


def nearest(
    queries: np.ndarray, references: np.ndarray, is_category: np.ndarray, count: int = 1
) -> np.ndarray:
    """Returns (queries, count): the distances to the closest references, the closest first.

    A distance is the mean over the columns of a number's difference, or 1 for another category.
    """
    closest = [
        np.sort(np.partition(block, count - 1)[:, :count])
        for block in _summed_differences(queries, references, is_category)
    ]
    return np.concatenate(closest) / len(is_category)


def _summed_differences(
    queries: np.ndarray, references: np.ndarray, is_category: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields blocks of (queries, references) that fit the processor's cache."""
    by_column = np.ascontiguousarray(references.T)
    step = max(1, _BLOCK // len(references))
    for start in range(0, len(queries), step):
        block = queries[start : start + step].T[:, :, None]
        total = np.zeros((block.shape[1], len(references)), np.float32)
        mismatches = np.zeros(total.shape, np.uint16)
        for holds_codes, ours, theirs in zip(is_category, block, by_column, strict=True):
            if holds_codes:
                mismatches += ours != theirs
            else:
                total += np.abs(ours - theirs)
        yield total + mismatches


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def attack_auc(members: np.ndarray, others: np.ndarray, confidence: float) -> Interval:
    """The chance that a member looks more like one than another does, by DeLong's method.

    Both are counts over the same rising levels of suspicion, so the counts of sites add up.
    """
    wins, losses = ((counts.cumsum() - counts / 2) / counts.sum() for counts in (others, members))
    auc = float(np.average(wins, weights=members))
    variance = _variance_of_mean(wins, members) + _variance_of_mean(losses, others)
    freedom = max(1, min(members.sum(), others.sum()) - 1)
    margin = float(stats.t.ppf((1 + confidence) / 2, freedom) * variance**0.5)
    return Interval(auc, max(0.0, auc - margin), min(1.0, auc + margin))


def _variance_of_mean(values: np.ndarray, counts: np.ndarray) -> float:
    squares = (values - np.average(values, weights=counts)) ** 2
    return float(np.average(squares, weights=counts) / max(1, counts.sum() - 1))


def is_surely_more(hits: object, others: object, odds: float, risk: float) -> np.ndarray:
    """Whether a sample has more hits than chance explains. It is `odds` times the other's size."""
    hits, others = np.asarray(hits), np.asarray(others)
    return stats.binom.sf(hits - 1, hits + others, odds / (1 + odds)) < risk
