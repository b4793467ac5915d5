"""Tables that count pairs of columns, by groups of their codes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fedgen.learning.from_sums import Measurement
from fedgen.tensors import Tensors

Pair = tuple[int, int]


class PairTable(NamedTuple):
    """In shares of all rows. Its margins are the columns' own."""

    shares: Tensor
    independent: Tensor
    deviation: float

    @property
    def dependence(self) -> float:
        """About Pearson's mean square contingency, less what the noise adds to it."""
        excess = (self.shares - self.independent).square() - self.deviation**2
        height, width = self.shares.shape
        # The margins are known, so they carry no noise.
        excess += self.deviation**2 * (height + width - 1) / (height * width)
        return float((excess / (self.independent + 2 * self.deviation)).sum())


def pair_question(
    groups: Sequence[Tensor], pairs: Sequence[Pair], portions: Sequence[float]
) -> Tensors:
    """`groups` has each column's group for each of its codes, and `portions` share the budget."""
    return {
        "groups": torch.cat(list(groups)),
        "pairs": torch.tensor(pairs, dtype=torch.int64).view(-1, 2),
        "portions": torch.tensor(portions, dtype=torch.float64),
    }


def count_pairs(codes: Tensor, question: Tensors, sizes: Sequence[int]) -> Tensor:
    """`codes` is (columns, rows). A row counts once in each table, at the table's scale."""
    grouped = [
        own[column] for own, column in zip(question["groups"].split(sizes), codes, strict=True)
    ]
    tables = [
        (grouped[first] * width + grouped[second]).bincount(minlength=height * width).double()
        * scale
        for (first, second), (height, width), scale in _layout(question, sizes)
    ]
    return torch.cat([torch.zeros(0, dtype=torch.float64), *tables])


def pair_tables(
    measured: Measurement, shares: Sequence[Tensor], rows: float
) -> dict[Pair, PairTable]:
    """`shares` are those of each column's codes."""
    sizes, tables, end = [len(own) for own in shares], {}, 0
    groups = measured.question["groups"].split(sizes)
    margins = [own.bincount(share) for own, share in zip(groups, shares, strict=True)]
    for (first, second), shape, scale in _layout(measured.question, sizes):
        start, end = end, end + math.prod(shape)
        independent = margins[first].outer(margins[second])
        excess = measured.sums["counts"][start:end].view(shape) / (scale * rows) - independent
        excess -= excess.mean(0, keepdim=True)
        excess -= excess.mean(1, keepdim=True)
        deviation = measured.deviation / (scale * rows)
        tables[first, second] = PairTable(independent + excess, independent, deviation)
    return tables


def _layout(question: Tensors, sizes: Sequence[int]) -> Iterator[tuple[Pair, Pair, float]]:
    """Each table's columns, shape and scale. The squares of the scales add up to 1 at most."""
    counts = [int(own.max()) + 1 for own in question["groups"].split(sizes)]
    scales = F.normalize(question["portions"].double().sqrt().nan_to_num(0, 0, 0), dim=0)
    for (first, second), scale in zip(question["pairs"].tolist(), scales.tolist(), strict=True):
        yield (first, second), (counts[first], counts[second]), scale
