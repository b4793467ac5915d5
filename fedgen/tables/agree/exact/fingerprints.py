"""Counts values across the sites without naming them, in a table that can be summed.

A value's fingerprint is a keyed hash, and only the sites have the key. Each site adds its values'
fingerprints into an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011). From the sum
the coordinator reads each fingerprint with its number of rows, and so knows which to ask for.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError

# A column's name, and one of its values.
Value = tuple[str, str | float]

# Each fingerprint is added to one cell in each of this many parts of the table.
_PARTS = 4
# With this much room, reading a table fails less than once in a million times.
_CELLS_PER_VALUE, _SPARE_CELLS = 1.5, 2000
# Texts are padded to whole blocks, which hides their exact length.
BLOCK_BYTES = 64
# A cell sums rows x (1, high half, low half, checksum, blocks). Halves of 31 bits cannot overflow.
_FIELDS, _HALF_BITS = 5, 31
_HALF_MASK = 2**_HALF_BITS - 1


class Entry(NamedTuple):
    rows: int
    blocks: int


def padded_text(value: Value) -> bytes:
    text = json.dumps(value).encode()
    return text + b" " * (-len(text) % BLOCK_BYTES)


def fingerprint(text: bytes, secret: bytes) -> int:
    digest = hashlib.blake2b(text, key=secret, digest_size=8).digest()
    return int.from_bytes(digest) >> (64 - 2 * _HALF_BITS)


def empty_table(capacity: int) -> np.ndarray:
    cells = int(capacity * _CELLS_PER_VALUE + _SPARE_CELLS) // _PARTS * _PARTS
    return np.zeros((cells, _FIELDS), np.int64)


def filled_table(entries: Mapping[int, Entry], capacity: int) -> np.ndarray:
    table, prints = empty_table(capacity), np.fromiter(entries, np.int64)
    rows, blocks = np.array(list(entries.values()), np.int64).reshape(-1, 2).T
    _add(table, prints, rows, blocks)
    return table


def read_table(table: np.ndarray) -> dict[int, Entry]:
    """A cell with one fingerprint gives it away. Taking that out frees further cells."""
    table, entries = table.copy(), dict[int, Entry]()
    while table.any():
        cells = table[table[:, 0] > 0]
        _, high, low, checksum, blocks = (cells // cells[:, :1]).T
        prints = high << _HALF_BITS | low
        is_alone = ~(cells % cells[:, :1]).any(axis=1) & (checksum == _mixed(prints, _PARTS))
        prints, first = np.unique(prints[is_alone], return_index=True)
        if not len(prints) or not entries.keys().isdisjoint(prints.tolist()):
            raise FedgenError("The sites' summed value counts cannot be read. Start the run again.")
        rows, blocks = cells[is_alone, 0][first], blocks[is_alone][first]
        _add(table, prints, -rows, blocks)
        entries |= zip(prints.tolist(), map(Entry, rows.tolist(), blocks.tolist()), strict=True)
    return entries


def _add(table: np.ndarray, prints: np.ndarray, rows: np.ndarray, blocks: np.ndarray) -> None:
    halves = prints >> _HALF_BITS, prints & _HALF_MASK
    fields = np.c_[np.ones_like(prints), *halves, _mixed(prints, _PARTS), blocks] * rows[:, None]
    size = len(table) // _PARTS
    for part in range(_PARTS):
        np.add.at(table, part * size + _mixed(prints, part) % size, fields)


def _mixed(prints: np.ndarray, salt: int) -> np.ndarray:
    """31 well-spread bits of each fingerprint. This is no secret, and only places it."""
    salted = prints.astype(np.uint64) ^ np.uint64(salt) << np.uint64(61)
    return (pd.util.hash_array(salted) & np.uint64(_HALF_MASK)).astype(np.int64)
