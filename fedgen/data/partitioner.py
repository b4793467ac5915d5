"""What the ways of dealing one data set to simulated clients have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fedgen.config.settings import PartitionSettings, Section
from fedgen.data.rows import Rows
from fedgen.errors import FedgenError


class Partitioner(ABC):
    Options: ClassVar[type[Section]] = Section
    # Whether `alter` changes the rows.
    alters_rows: ClassVar[bool] = False

    def __init__(
        self, settings: PartitionSettings, rows: int, strata: Callable[[], np.ndarray]
    ) -> None:
        """`strata()` gives each row's class, or its value in `partition.by`, as a code."""
        self.settings, self.rows, self.strata = settings, rows, strata
        self.options: Any = settings.options(self.Options, "partition.")

    @abstractmethod
    def deal(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Disjoint index arrays, one a client. None may be empty."""

    def alter(self, rows: Rows, owners: np.ndarray, seed: int) -> Rows:
        """The rows as their owners see them. `owners` has each row's client."""
        return rows

    @property
    def clients(self) -> int:
        clients = self.settings.num_clients
        if clients is None or clients > self.rows:
            raise FedgenError(
                f"partition.num_clients={clients}: must be from 1 to the {self.rows} rows."
            )
        return clients


def by_stratum(codes: np.ndarray) -> list[np.ndarray]:
    """One group for each stratum that has rows."""
    return [group for group in by_owner(codes, 0) if len(group)]


def by_owner(owners: np.ndarray, at_least: int) -> list[np.ndarray]:
    sizes = np.bincount(owners, minlength=at_least)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])


def apportion(count: int, shares: np.ndarray) -> np.ndarray:
    """The owner of each of `count` rows, with owners' totals in proportion to `shares`."""
    ends = np.round(np.cumsum(shares) / shares.sum() * count).astype(np.int64)
    return np.repeat(np.arange(len(shares)), np.diff(ends, prepend=0))


def fill_empty(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Each empty client takes one row from the client that is then the largest."""
    sizes = np.array([len(part) for part in parts])
    for empty in np.flatnonzero(sizes == 0):
        donor = int(sizes.argmax())
        parts[empty], parts[donor] = parts[donor][-1:], parts[donor][:-1]
        sizes[empty], sizes[donor] = 1, sizes[donor] - 1
    return parts
