"""What `where` asks of a generator: the encoded values that a column may have."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from fedgen.tables.models.draws import choose

# The width of a span that is one exact number, in a column that lies on no grid.
_POINT = 1e-12


@dataclass
class Condition:
    """Spans of encoded values, in float64. Each is one whole code, or a part of one bin."""

    starts: Tensor
    ends: Tensor
    # The highest chance of it in any row so far, which a sampler may keep here between blocks.
    ceiling: float = 0.0

    @classmethod
    def of_codes(cls, *codes: int) -> "Condition":
        starts = torch.tensor(codes, dtype=torch.float64)
        return cls(starts, starts + 1)

    @property
    def codes(self) -> Tensor:
        return self.starts.long()

    @property
    def shares(self) -> Tensor:
        """How much of its code each span covers."""
        return (self.ends - self.starts).clamp(min=_POINT)

    def moved_into(self, spans: Tensor, cells: Tensor) -> Tensor:
        """A cell outside its span gets a random place in it."""
        starts, ends = self.starts.to(cells.device)[spans], self.ends.to(cells.device)[spans]
        anywhere = starts + torch.rand(len(cells), device=cells.device) * (ends - starts)
        return cells.where((starts <= cells) & (cells < ends), anywhere)


# By the column's index.
Fixed = Mapping[int, Condition]


def matching(features: Tensor, fixed: Fixed) -> Tensor:
    """The rows that meet the conditions.

    A row in a bin that is partly allowed survives in proportion to that part, and moves into it.
    This serves even a condition that no row meets exactly, such as one amount to the cent.
    """
    for index, condition in fixed.items():
        codes, shares = condition.codes.to(features.device), condition.shares.to(features.device)
        weights = (features[:, index, None].long() == codes) * shares
        kept = torch.rand_like(weights[:, 0]) * codes.bincount(shares).max() < weights.sum(1)
        features = features[kept].double()
        features[:, index] = condition.moved_into(choose(weights[kept]), features[:, index])
    return features
