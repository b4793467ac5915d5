"""Tells whether sites hold the same values without naming any (Charikar's SimHash, 2002).

A person is at one site, while a real code is found at several.
"""

import hashlib

import numpy as np
import pandas as pd

from fedgen.text.cells import spelled

# Too few to name a site's values, even for one who can list all that are possible.
BITS = 256
# The mean agreement of two sites' bits beyond chance. Here about 40% of their values are shared.
_SHARED = 0.25
# Values weigh by their rows up to this many, so that a long tail of rare ones does not decide.
_MAX_WEIGHT = 5
_MAX_VALUES = 20_000


def signature(cells: pd.DataFrame) -> np.ndarray:
    """Each value votes 1 or -1 in each place, by its hash. Several columns make one value."""
    held = cells[cells.iloc[:, 0].notna()].value_counts(dropna=False).head(_MAX_VALUES)
    texts = (repr([spelled(cell) for cell in row]).encode() for row in held.index)
    hashes = b"".join(hashlib.blake2b(text, digest_size=BITS // 8).digest() for text in texts)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, BITS)
    votes = held.to_numpy(np.float32).clip(max=_MAX_WEIGHT) @ (2 * bits.astype(np.float32) - 1)
    return np.where(votes < 0, -1, 1) * bool(len(held))


def are_shared(total: np.ndarray, sites: int) -> bool:
    """From the sum of so many sites' signatures."""
    pairs = sites * (sites - 1)
    return sites > 1 and (np.mean(total**2) - sites) / pairs >= _SHARED
