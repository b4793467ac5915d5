"""Each client holds a few classes, and shares each equally with its other holders."""

import numpy as np

from fedgen import extend


class FewClasses(extend.Partitioner):
    class Options(extend.Options):
        classes: int

    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        labels, count = self.strata(), self.options.classes
        held = np.resize(rng.permutation(np.unique(labels)), (self.clients, count))
        owners = np.full(self.rows, -1)
        for label in np.unique(held):
            rows = rng.permutation(np.flatnonzero(labels == label))
            owners[rows] = np.resize(np.flatnonzero((held == label).any(axis=1)), len(rows))
        return [np.flatnonzero(owners == client) for client in range(self.clients)]
