"""The mechanisms behind every summary that leaves a site."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from fedgen.config.settings import PrivacySettings
from fedgen.privacy.accountant import Release
from fedgen.privacy.budget import SHARES, THRESHOLD_SHARE, noise_for
from fedgen.privacy.entropy import noisy_on_grid, with_gaussian_noise
from fedgen.tensors import Tensors, count_tensors


@dataclass
class NoisyCounts:
    """Adds noise, and notes in `releases` what that must be charged."""

    privacy: PrivacySettings
    releases: list[Release] = field(default_factory=list)

    def histograms(self, name: str, counts: Mapping[str, np.ndarray]) -> Tensors:
        """For cells that are public. A row must count at most once in each histogram."""
        self._charge(name)
        deviation = self.deviation(name, len(counts))
        return count_tensors({key: _noisy(own, deviation).round() for key, own in counts.items()})

    def sums(self, share: float, sums: Tensors) -> Tensors:
        """For sums that one row moves, all together, by an L2 norm of 1 at most."""
        self.releases.append(release := Release(noise_for(share, self.privacy)))
        return {name: noisy_on_grid(own.cpu(), release.noise) for name, own in sums.items()}

    def sparse_histograms(
        self, name: str, cells: pd.DataFrame, sizes: Mapping[str, int]
    ) -> Tensors:
        """For public cells that most rows are in none of. The noise is that of one histogram."""
        self._charge(name)
        deviation, noisy = self.deviation(name, 1), {}
        for key, weights in value_weights(cells).items():
            dense = weights.reindex(range(sizes[key]), fill_value=0).to_numpy()
            noisy[key] = _noisy(dense, deviation).round()
        return count_tensors(noisy)

    def frequent_values(
        self, name: str, cells: pd.DataFrame, min_count: int
    ) -> dict[str, list[str]]:
        """Each column's values that many rows hold, by weighted set union (Gopi et al., 2020).

        A value with a weight of `min_count` - 1 or less never leaves, so no identifier does. One
        row can lift a value just past that, to `min_count` at most. The threshold is so far above
        that any of the row's values then passes with a chance of at most its share of delta.
        """
        deviation, delta = self.deviation(name, 1), THRESHOLD_SHARE * self.privacy.budget[1]
        self.releases.append(Release(deviation, delta=delta))
        chance = delta / max(1, cells.shape[1])
        threshold = min_count - deviation * ndtri(chance)
        found = {}
        for column, weights in value_weights(cells).items():
            weights = weights[weights > min_count - 1]
            found[column] = sorted(weights.index[_noisy(weights.to_numpy(), deviation) > threshold])
        return found

    def deviation(self, name: str, histograms: int) -> float:
        return noise_for(SHARES[name], self.privacy) * math.sqrt(histograms)

    def _charge(self, name: str) -> None:
        self.releases.append(Release(self.deviation(name, 1)))


def value_weights(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """Each row spreads an L2 norm of 1 over its cells that are not missing."""
    shares = cells.notna().sum(axis=1).clip(lower=1) ** -0.5
    return {str(name): shares.groupby(column).sum() for name, column in cells.items()}


def _noisy(counts: np.ndarray, deviation: float) -> np.ndarray:
    return with_gaussian_noise(torch.tensor(counts, dtype=torch.float64), deviation).numpy()
