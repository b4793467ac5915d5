"""One client holds every row."""

import numpy as np

from fedgen.data.partitioner import Partitioner


class Centralized(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [np.arange(self.rows)]


PARTITIONER = Centralized
