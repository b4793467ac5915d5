"""Krum (Blanchard et al., 2017): the one update that is closest to its neighbours.

Of n updates with f bad ones, an update's score is the sum of its squared distances to the
n - f - 2 nearest others.
"""

import torch
from torch import Tensor

from fedgen.learning.robust import RobustStrategy


class Krum(RobustStrategy):
    def combine(self, changes: Tensor, rows: Tensor) -> Tensor:
        neighbours = max(1, len(changes) - self.bad_sites(len(changes)) - 2)
        # A matrix product would lose the small distances to rounding.
        distances = torch.cdist(changes, changes, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.square().sort(1).values[:, 1 : neighbours + 1]
        return changes[nearest.sum(1).argmin()]


STRATEGY = Krum
