"""Each image's features are computed once, whichever run, split or process asks for them."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.progress import track

# Images in one pass through the network. Each batch is saved, so a stopped run loses little.
BATCH = 32
_LOCK_SECONDS = 600


def cached_features(
    path: Path, keys: Sequence[bytes], width: int, compute: Callable[[list[int]], Tensor]
) -> Tensor:
    """(len(keys), width). `compute` is given places in `keys` that the file at `path` lacks."""
    features = np.empty((len(keys), width), np.float32)
    try:
        path.parent.parent.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)  # Features tell much of their images.
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
            missing = _read(store, keys, features)
            for start in track(range(0, len(missing), BATCH), "features") if missing else ():
                places = missing[start : start + BATCH]
                features[places] = compute(places).numpy()
                with store:
                    pairs = ((keys[place], features[place].tobytes()) for place in places)
                    store.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", pairs)
    except (OSError, sqlite3.Error) as error:
        raise FedgenError(
            f"Cannot keep features in {path}: {error}. Delete that file if it is damaged, or set "
            "data.root or FEDGEN_DATA to a folder that you can write."
        ) from None
    return torch.from_numpy(features)


def _read(store: sqlite3.Connection, keys: Sequence[bytes], features: np.ndarray) -> list[int]:
    """Fills in the features that are stored, and returns the places of the others."""
    missing = []
    for place, key in enumerate(keys):
        if found := store.execute("SELECT value FROM features WHERE key = ?", (key,)).fetchone():
            features[place] = np.frombuffer(found[0], np.float32)
        else:
            missing.append(place)
    return missing
