"""Which codes a person has had, as sets. A set is a row of bits, packed into 32-bit words."""

import numpy as np
import torch
from torch import Tensor

from fedgen.tables.columns import Column

_WORD = 32
# A set has a bit for so many of a column's commonest codes.
_MAX_BITS = 1024
# How a row's code stands to those before it.
PREVIOUS, EARLIER, NEW = range(3)


class CodeSets:
    def __init__(self, column: Column) -> None:
        commonest = np.argsort(-np.array(column.counts), kind="stable")[:_MAX_BITS]
        self.codes = torch.from_numpy(np.sort(commonest))
        self.words = -(-len(commonest) // _WORD)
        self._bits = torch.full((column.size,), -1)
        self._bits[self.codes] = torch.arange(len(commonest))

    def singly(self, codes: Tensor) -> Tensor:
        """A set of one code for each, or an empty set where the code is -1."""
        bits = self._bits[codes].where(codes >= 0, -1)
        sets = torch.zeros(len(codes), self.words, dtype=torch.int32)
        values = ((bits >= 0).long() << (bits % _WORD)).int()
        return sets.scatter_(1, (bits // _WORD).clamp(min=0)[:, None], values[:, None])

    def before(self, codes: Tensor, groups: np.ndarray) -> Tensor:
        """For each row, the codes of its group's earlier rows. Groups must be sorted."""
        new = self._first_times(codes, groups)
        # Each bit is set once in a group, so a sum is a union.
        sums = new.cumsum(0, dtype=torch.int32) - new
        return sums - sums[np.searchsorted(groups, groups)]

    def within(self, codes: Tensor, groups: np.ndarray, count: int) -> Tensor:
        """For each of `count` groups, all of its codes."""
        sets = torch.zeros(count, self.words, dtype=torch.int32)
        return sets.index_add_(0, torch.from_numpy(groups), self._first_times(codes, groups))

    def _first_times(self, codes: Tensor, groups: np.ndarray) -> Tensor:
        return self.singly(codes.where(_is_first(codes, groups), -1))


def unpacked(words: Tensor) -> Tensor:
    """(rows, words) to (rows, bits), as 0 and 1."""
    shifts = torch.arange(8, dtype=torch.uint8, device=words.device)
    return ((words.contiguous().view(torch.uint8)[:, :, None] >> shifts) & 1).flatten(1).float()


def previous_codes(codes: Tensor, groups: np.ndarray) -> Tensor:
    """-1 for a group's first row."""
    return codes.roll(1).where(torch.from_numpy(np.diff(groups, prepend=-1) == 0), -1)


def repeats(codes: Tensor, groups: np.ndarray) -> Tensor:
    """`PREVIOUS`, `EARLIER` or `NEW` for each row."""
    standing = torch.where(_is_first(codes, groups), NEW, EARLIER)
    return standing.where(codes != previous_codes(codes, groups), PREVIOUS)


def _is_first(codes: Tensor, groups: np.ndarray) -> Tensor:
    keys = groups * (int(codes.max()) + 1 if len(codes) else 1) + codes.numpy()
    is_first = torch.zeros(len(codes), dtype=torch.bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first
