"""Which rows each site trains on, and which it keeps back."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedgen.compute import generator_for
from fedgen.config.settings import DataSettings, PartitionSettings, Settings
from fedgen.data import partition
from fedgen.data.rows import Rows, Strata
from fedgen.data.sources import source_of
from fedgen.errors import FedgenError

MIN_ROWS_FOR_HOLDOUT = 50


@dataclass(frozen=True)
class SiteRows:
    train: Rows
    holdout: Rows


def read_site(data: DataSettings, path: Path, seed: int, client: int) -> SiteRows:
    """The rows of a site that has a file or folder of its own."""
    rows = source_of(data).load_train(data.model_copy(update={"path": path, "test_path": None}))
    train, holdout = _keep_back(np.arange(len(rows)), data.holdout, seed, client)
    return SiteRows(rows.take(train), rows.take(holdout))


def site_paths(data: DataSettings) -> list[Path]:
    if not data.is_users_own:
        raise FedgenError(f"partition=files is for your own files, but data={data.name}.")
    return source_of(data).site_paths(data)


class SimulatedSplit:
    """One data set dealt to simulated clients. Every process derives the same split."""

    def __init__(self, settings: Settings) -> None:
        data, seed = settings.data, settings.seed
        self.rows = source_of(data).load_train(data)
        self.validation: Rows | None = None
        if data.validation:
            order = generator_for("validation").permutation(len(self.rows))
            kept, rest = np.split(order, [max(1, round(len(order) * data.validation))])
            self.validation, self.rows = self.rows.take(kept), self.rows.take(np.sort(rest))
        self._by, self._seed = settings.partition.by, seed
        parts = [
            _keep_back(np.sort(indices), data.holdout, seed, client)
            for client, indices in enumerate(self._deal(settings.partition))
        ]
        self.train_indices = [train for train, _ in parts]
        self.holdout_indices = [holdout for _, holdout in parts]

    def __len__(self) -> int:
        return len(self.train_indices)

    def site(self, client: int) -> SiteRows:
        train, holdout = self.train_indices[client], self.holdout_indices[client]
        return SiteRows(self.rows.take(train), self.rows.take(holdout))

    def pooled(self) -> SiteRows:
        train, holdout = np.concatenate(self.train_indices), np.concatenate(self.holdout_indices)
        return SiteRows(self.rows.take(train), self.rows.take(holdout))

    def strata(self) -> Strata:
        return self.rows.strata(self._by, generator_for(self._seed, "strata"))

    def _deal(self, settings: PartitionSettings) -> list[np.ndarray]:
        if settings.name == "column":
            if settings.by is None:
                raise FedgenError("partition=column needs partition.by=COLUMN of a table.")
            return partition.by_stratum(self.strata().codes)
        rng, clients = generator_for(self._seed, "partition"), settings.num_clients
        if clients is None or clients > len(self.rows):
            raise FedgenError(
                f"partition.num_clients={clients}: must be from 1 to the {len(self.rows)} rows."
            )
        if settings.name == "shard":
            return partition.shard(self.strata().codes, clients, rng)
        if settings.name == "dirichlet":
            return partition.dirichlet(self.strata().codes, clients, settings.alpha, rng)
        return partition.iid(len(self.rows), clients, rng)


def _keep_back(
    indices: np.ndarray, share: float, seed: int, client: int
) -> tuple[np.ndarray, np.ndarray]:
    count = int(len(indices) * share) if len(indices) >= MIN_ROWS_FOR_HOLDOUT else 0
    order = generator_for(seed, "holdout", client).permutation(len(indices))
    return indices[np.sort(order[count:])], indices[np.sort(order[:count])]
