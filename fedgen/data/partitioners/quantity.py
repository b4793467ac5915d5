"""At random, in parts whose sizes follow one draw from Dirichlet(alpha) (Li et al., 2022)."""

import numpy as np

from fedgen.data.partitioner import Partitioner, apportion, by_owner, fill_empty


class Quantity(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        shares = rng.dirichlet(np.full(self.clients, self.settings.alpha))
        owners = rng.permutation(apportion(self.rows, shares))
        return fill_empty(by_owner(owners, self.clients))


PARTITIONER = Quantity
