"""At random, in equal parts."""

import numpy as np

from fedgen.data.partitioner import Partitioner


class IID(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(rng.permutation(self.rows), self.clients)


PARTITIONER = IID
