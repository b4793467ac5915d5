"""Ways to deal rows to clients. Each gives disjoint index arrays that together hold every row."""

import numpy as np

SHARDS_PER_CLIENT = 2


def iid(count: int, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(count), clients)


def shard(codes: np.ndarray, clients: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Sort by stratum, cut into equal shards and deal two to each client (McMahan et al., 2017)."""
    shuffled = rng.permutation(len(codes))
    ordered = shuffled[np.argsort(codes[shuffled], kind="stable")]
    shards = np.array_split(ordered, clients * SHARDS_PER_CLIENT)
    hands = rng.permutation(len(shards)).reshape(clients, SHARDS_PER_CLIENT)
    return _fill_empty([np.concatenate([shards[number] for number in hand]) for hand in hands])


def dirichlet(
    codes: np.ndarray, clients: int, alpha: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Share out each stratum by one draw from Dirichlet(alpha), so sizes are skewed too.

    Nothing is redrawn: redrawing until no client is empty changes the distribution, and at a
    small alpha it never ends.
    """
    owners = np.empty(len(codes), dtype=np.int64)
    for members in by_stratum(codes):
        shares = rng.dirichlet(np.full(clients, alpha))
        owners[rng.permutation(members)] = deal(len(members), shares)
    return _fill_empty(_groups(owners, clients))


def by_stratum(codes: np.ndarray) -> list[np.ndarray]:
    """One group for each stratum that has rows."""
    return [group for group in _groups(codes, 0) if len(group)]


def deal(count: int, shares: np.ndarray) -> np.ndarray:
    """The owner of each of `count` rows, with owners' totals in proportion to `shares`."""
    ends = np.round(np.cumsum(shares) / shares.sum() * count).astype(np.int64)
    return np.repeat(np.arange(len(shares)), np.diff(ends, prepend=0))


def _groups(owners: np.ndarray, at_least: int) -> list[np.ndarray]:
    sizes = np.bincount(owners, minlength=at_least)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])


def _fill_empty(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Each empty client takes one row from the client that is then the largest."""
    sizes = np.array([len(part) for part in parts])
    for empty in np.flatnonzero(sizes == 0):
        donor = int(sizes.argmax())
        parts[empty], parts[donor] = parts[donor][-1:], parts[donor][:-1]
        sizes[empty], sizes[donor] = 1, sizes[donor] - 1
    return parts
