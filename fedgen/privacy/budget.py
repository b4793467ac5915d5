"""How a site's budget is shared out. Every release is Gaussian, and Opacus does the accounting."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedgen.errors import FedgenError

# Opacus calls logging.basicConfig on import, which leaves a root logger with a handler alone.
logging.root.addHandler(_placeholder := logging.NullHandler())
try:
    from opacus.accountants.analysis import rdp
finally:
    logging.root.removeHandler(_placeholder)

# A release with share s has the noise of the whole budget, divided by sqrt(s). Training gets the
# rest. The shares are fixed, so that no amount of noise depends on the data.
SHARES = {
    "rows": 0.005,
    "image_sizes": 0.01,
    "kinds": 0.015,
    "coarse_bins": 0.03,
    "fine_bins": 0.03,
    "common_values": 0.02,
    "rarer_values": 0.11,
    "tails": 0.2,
    "counts": 0.03,
}
# Of delta, for each of the two thresholds that a value might pass because of one row.
THRESHOLD_SHARE = 0.25
_ACCOUNTANT_SHARE = 1 - 2 * THRESHOLD_SHARE
_ORDERS = [1.25, 1.5, 1.75, 2.5, 3.5, 4.5, *range(2, 33), 40, 48, 64, 96, 128, 192, 256, 512, 1024]
_NOISE_RANGE = (0.05, 1e5)


class Release(NamedTuple):
    noise: float  # the standard deviation, over the L2 sensitivity
    sample_rate: float = 1.0
    steps: int = 1


def epsilon_of(releases: Iterable[Release], delta: float) -> float:
    steps: Counter[tuple[float, float]] = Counter()
    for release in releases:
        steps[release.noise, release.sample_rate] += release.steps
    if not steps:
        return 0.0
    total = sum(count * _divergences(*mechanism) for mechanism, count in sorted(steps.items()))
    with warnings.catch_warnings(action="ignore"):  # That more orders might tighten the bound.
        found, _ = rdp.get_privacy_spent(orders=_ORDERS, rdp=total, delta=delta * _ACCOUNTANT_SHARE)
    return float(found)


def summary_release(name: str, epsilon: float, delta: float) -> Release:
    return Release(training_noise((), 1.0, 1, epsilon, delta) / SHARES[name] ** 0.5)


@lru_cache
def training_noise(
    spent: tuple[Release, ...], sample_rate: float, steps: int, epsilon: float, delta: float
) -> float:
    """The least noise with which `steps` more steps stay within the budget."""

    def fits(noise: float) -> bool:
        return epsilon_of([*spent, Release(noise, sample_rate, steps)], delta) <= epsilon

    if not fits(_NOISE_RANGE[1]):
        raise FedgenError(f"privacy.epsilon={epsilon:g} is too small for any training. Raise it.")
    return _least(fits, *_NOISE_RANGE)


def _least(fits: Callable[[float], bool], low: float, high: float) -> float:
    """Unlike a root finder, this always ends on the safe side."""
    while high / low > 1.001:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


@lru_cache(maxsize=256)
def _divergences(noise: float, sample_rate: float) -> np.ndarray:
    return rdp.compute_rdp(q=sample_rate, noise_multiplier=noise, steps=1, orders=_ORDERS)
