"""One client for each value of a column."""

import numpy as np

from fedgen.data.partitioner import Partitioner, by_stratum
from fedgen.errors import FedgenError


class ByColumn(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        if self.settings.by is None:
            raise FedgenError("partition=column needs partition.by=COLUMN of a table.")
        return by_stratum(self.strata())


PARTITIONER = ByColumn
