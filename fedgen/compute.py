"""Seeds, threads and devices: what makes a result the same on every runtime."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fedgen.errors import FedgenError


def derive_seed(*key: int | str) -> int:
    """A 63-bit seed that depends on nothing but `key`, such as (seed, stage, round, client)."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]) >> 1


def generator_for(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*key))


@contextmanager
def seeded(*key: int | str) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=list(devices)):
        # Not torch.manual_seed, which spends milliseconds on accelerators that are not there.
        torch.default_generator.manual_seed(seed := derive_seed(*key))
        if torch.cuda.is_available():
            torch.cuda.manual_seed_all(seed)
        if torch.backends.mps.is_available():
            torch.mps.manual_seed(seed)
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Sums depend on the thread count, so every process that trains sets it."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def find_device(name: str) -> torch.device:
    if not has_device(name):
        gpus = torch.cuda.device_count() if name.startswith("cuda") else 0
        found = f"only {gpus}, numbered from 0" if gpus else "no GPU here"
        raise FedgenError(f"device={name}, but PyTorch finds {found}. Use device=cpu.")
    return torch.device(name)


def has_device(name: str) -> bool:
    device = torch.device(name)
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()
