"""Share out each stratum by one draw from Dirichlet(alpha), so sizes are skewed too.

Nothing is redrawn: redrawing until no client is empty changes the distribution, and at a small
alpha it never ends.
"""

import numpy as np

from fedgen.data.partitioner import Partitioner, apportion, by_owner, by_stratum, fill_empty


class Dirichlet(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        owners = np.empty(self.rows, dtype=np.int64)
        for members in by_stratum(self.strata()):
            shares = rng.dirichlet(np.full(self.clients, self.settings.alpha))
            owners[rng.permutation(members)] = apportion(len(members), shares)
        return fill_empty(by_owner(owners, self.clients))


PARTITIONER = Dirichlet
