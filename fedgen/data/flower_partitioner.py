"""A partitioner of flwr-datasets, as a plug-in."""

import copy
from typing import Any

import numpy as np

from fedgen.config.settings import Section
from fedgen.data.partitioner import Partitioner
from fedgen.errors import FedgenError

_ROW = "the row's number"


class FlowerPartitioner(Partitioner):
    """It is shown the rows' numbers and strata, in their order, and draws from its own seed."""

    given: Any

    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        from datasets import Dataset

        columns = {_ROW: np.arange(self.rows)}
        if (by := _column_of(self.given)) is not None:
            columns[by] = self.strata()
        partitioner = copy.deepcopy(self.given)  # It takes a data set only once.
        try:
            partitioner.dataset = Dataset.from_dict(columns)
            parts = map(partitioner.load_partition, range(partitioner.num_partitions))
            return [part.with_format("numpy")[:][_ROW] for part in parts]
        except (ValueError, KeyError) as error:
            raise FedgenError(f"partition={self.settings.name}: {error}") from None


def _column_of(partitioner: Any) -> str | None:
    return getattr(partitioner, "_partition_by", None)


def as_partitioner(given: Any) -> type[FlowerPartitioner]:
    if isinstance(given, type) or not hasattr(given, "is_dataset_assigned"):
        raise FedgenError("plugins: of flwr-datasets give an object, such as IidPartitioner(10).")
    if given.is_dataset_assigned():
        raise FedgenError("plugins: this partitioner has its data already. Give it as sites=.")

    class Options(Section):
        by: str | None = _column_of(given)

    return type(type(given).__name__, (FlowerPartitioner,), {"given": given, "Options": Options})
