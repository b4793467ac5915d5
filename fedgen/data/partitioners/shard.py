"""Sort by stratum, cut into equal shards and deal two to each client (McMahan et al., 2017)."""

import numpy as np

from fedgen.data.partitioner import Partitioner, fill_empty

_SHARDS_PER_CLIENT = 2


class Shards(Partitioner):
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        shuffled = rng.permutation(self.rows)
        ordered = shuffled[np.argsort(self.strata()[shuffled], kind="stable")]
        shards = np.array_split(ordered, self.clients * _SHARDS_PER_CLIENT)
        hands = rng.permutation(len(shards)).reshape(self.clients, _SHARDS_PER_CLIENT)
        return fill_empty([np.concatenate([shards[number] for number in hand]) for hand in hands])


PARTITIONER = Shards
