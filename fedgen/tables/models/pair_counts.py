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
    def margins(self) -> tuple[Tensor, Tensor]:
        return self.independent.sum(1), self.independent.sum(0)

    @property
    def dependence(self) -> float:
        """About Pearson's mean square contingency, less what the noise adds to it."""
        excess = (self.shares - self.independent).square() - self.deviation**2
        height, width = self.shares.shape
        # The margins are known, so they carry no noise.
        excess += self.deviation**2 * (height + width - 1) / (height * width)
        return float((excess / (self.independent + 2 * self.deviation)).sum())

    def with_first_margin(self, margin: Tensor) -> "PairTable":
        """The same dependence, where the first column has other shares than were counted."""
        excess = self.shares - self.independent
        excess *= (margin / self.independent.sum(1).clamp(min=1e-9)).clamp(max=2)[:, None]
        independent = margin.outer(self.independent.sum(0))
        excess -= margin.outer(excess.sum(0))
        return PairTable(independent + excess, independent, self.deviation)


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
        grouping[column] for grouping, column in zip(_groups(question, sizes), codes, strict=True)
    ]
    tables = [torch.zeros(0, dtype=torch.float64)]
    for (first, second), (height, width), scale in _layout(question, sizes):
        counts = (grouped[first] * width + grouped[second]).bincount(minlength=height * width)
        tables.append(scale * _without_margins(counts.view(height, width).double()).flatten())
    return torch.cat(tables)


def pair_tables(
    measured: Measurement, shares: Sequence[Tensor], rows: float
) -> dict[Pair, PairTable]:
    """`shares` are those of each column's codes."""
    sizes, tables, end = [len(column_shares) for column_shares in shares], {}, 0
    groups = _groups(measured.question, sizes)
    margins = [grouping.bincount(share) for grouping, share in zip(groups, shares, strict=True)]
    for (first, second), shape, scale in _layout(measured.question, sizes):
        start, end = end, end + math.prod(shape)
        independent = margins[first].outer(margins[second])
        excess = measured.sums["counts"][start:end].view(shape) / (scale * rows) - independent
        deviation = measured.deviation / (scale * rows)
        tables[first, second] = PairTable(
            independent + _without_margins(excess), independent, deviation
        )
    return tables


def _without_margins(table: Tensor) -> Tensor:
    """The margins are known already, and a row moves the rest by less: by half in a 2 x 2 table."""
    table = table - table.mean(0, keepdim=True)
    return table - table.mean(1, keepdim=True)


def _groups(question: Tensors, sizes: Sequence[int]) -> list[Tensor]:
    """Whatever was asked, so that no row can cause an error, which would tell on it."""
    parts = question["groups"].long().view(-1).split(sizes)
    return [part.clamp(0, len(part) - 1) for part in parts]


def _layout(question: Tensors, sizes: Sequence[int]) -> Iterator[tuple[Pair, Pair, float]]:
    """Each table's columns, shape and scale. One row moves all the tables by a norm of 1."""
    counts = [int(grouping.max()) + 1 for grouping in _groups(question, sizes)]
    norms = F.normalize(question["portions"].double().sqrt().nan_to_num(0, 0, 0), dim=0)
    for (first, second), norm in zip(question["pairs"].tolist(), norms.tolist(), strict=True):
        height, width = counts[first], counts[second]
        of_a_row = math.sqrt((1 - 1 / height) * (1 - 1 / width))
        yield (first, second), (height, width), norm / (of_a_row or 1)
