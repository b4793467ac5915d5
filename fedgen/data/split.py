"""Which rows each site trains on, and which it keeps back as its holdout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedgen.compute import generator_for
from fedgen.config.settings import Settings
from fedgen.data.identity import first_rows, people_of
from fedgen.data.partitioner import Partitioner
from fedgen.data.rows import Rows, Strata
from fedgen.data.source import SiteStatement, source_of
from fedgen.errors import FedgenError
from fedgen.registry import PARTITIONERS

MIN_ROWS_FOR_HOLDOUT = 50


@dataclass(frozen=True)
class SiteRows:
    train: Rows
    holdout: Rows


def own_rows(settings: Settings, path: Path, statement: SiteStatement | None = None) -> Rows:
    """The rows of a site that has a file or folder of its own."""
    data = settings.data.model_copy(update={"path": path, "test_path": None})
    source = source_of(data, statement)
    return source.load_each_row() if settings.is_private else source.load_train()


def with_holdout(rows: Rows, share: float, seed: int, client: int) -> SiteRows:
    people = people_of(rows)
    parts = _hold_out(np.unique(people), share, seed, client)
    return SiteRows(*(rows.take(_rows_of(part, people)) for part in parts))


class SimulatedSplit:
    """One data set's people dealt to simulated clients. Every process derives the same."""

    def __init__(self, settings: Settings) -> None:
        data, seed = settings.data, settings.seed
        source, is_private = source_of(data), settings.is_private
        self.rows = source.load_leniently() if is_private else source.load_train()
        self.validation: Rows | None = None
        if data.validation:
            people = people_of(self.rows)
            order = generator_for("validation").permutation(people.max() + 1)
            kept, rest = np.split(order, [max(1, round(len(order) * data.validation))])
            self.validation = self.rows.take(_rows_of(kept, people))
            self.rows = self.rows.take(_rows_of(np.sort(rest), people))
        self._by, self._seed = settings.partition.by, seed
        people = people_of(self.rows)
        firsts = first_rows(people)
        self.partitioner: Partitioner = PARTITIONERS.find(settings.partition.name)(
            settings.partition, len(firsts), lambda: self.strata().codes[firsts]
        )
        dealt = self._deal(len(firsts))
        owners = np.zeros(len(firsts), np.int64)
        for client, indices in enumerate(dealt):
            owners[indices] = client
        self.rows = self.partitioner.alter(self.rows, owners[people], seed)
        parts = [
            _hold_out(np.sort(indices), data.holdout, seed, client)
            for client, indices in enumerate(dealt)
        ]
        self.train_indices = [_rows_of(train, people) for train, _ in parts]
        self.holdout_indices = [_rows_of(holdout, people) for _, holdout in parts]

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

    def as_seen(self, unseen: Rows, client: int | None = None) -> Rows:
        """Test rows as one client's would look, or else as those of each client in turn."""
        turns = generator_for(self._seed, "test").permutation(len(unseen)) % len(self)
        owners = turns if client is None else np.full(len(unseen), client)
        return self.partitioner.alter(unseen, owners, self._seed + 1)

    def _deal(self, count: int) -> list[np.ndarray]:
        """A plug-in's mistake would train on the wrong rows, so the parts are checked."""
        parts = list(map(np.asarray, self.partitioner.deal(generator_for(self._seed, "partition"))))
        if not parts or not all(part.size for part in parts):
            problem = "left a client without rows"
        elif not all(part.ndim == 1 and part.dtype.kind in "iu" for part in parts):
            problem = "must give each client a list of row numbers"
        elif (dealt := np.concatenate(parts)).min() < 0 or dealt.max() >= count:
            problem = f"dealt a row outside 0 to {count - 1}"
        elif len(np.unique(dealt)) < len(dealt):
            problem = "dealt a row twice"
        else:
            return [part.astype(np.int64) for part in parts]
        raise FedgenError(f"partition={self.partitioner.settings.name} {problem}.")


def _rows_of(chosen: np.ndarray, people: np.ndarray) -> np.ndarray:
    """`people` has each row's person, as `people_of` numbers them."""
    is_one_row_each = not len(people) or people[-1] == len(people) - 1
    return chosen if is_one_row_each else np.flatnonzero(np.isin(people, chosen))


def _hold_out(
    indices: np.ndarray, share: float, seed: int, client: int
) -> tuple[np.ndarray, np.ndarray]:
    count = int(len(indices) * share) if len(indices) >= MIN_ROWS_FOR_HOLDOUT else 0
    order = generator_for(seed, "holdout", client).permutation(len(indices))
    return indices[np.sort(order[count:])], indices[np.sort(order[:count])]
