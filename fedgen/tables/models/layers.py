"""What lets a network treat all columns in one operation. Tensors are (columns, width, rows)."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

ALL = slice(None)
# The logit of an outcome that cannot occur. Minus infinity would give gradients of NaN.
NEVER = -50.0


class ColumnLinear(nn.Module):
    """A linear layer of its own for each column."""

    def __init__(self, columns: int, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        bound = gain * (3 / inputs) ** 0.5
        self.weight = nn.Parameter(torch.empty(columns, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(columns, outputs, 1))

    def forward(self, inputs: Tensor, columns: slice = ALL) -> Tensor:
        if columns is ALL:
            return torch.baddbmm(self.bias, self.weight, inputs)
        return torch.baddbmm(self.bias[columns], self.weight[columns], inputs)


def running_sums(addends: Iterable[Tensor]) -> Tensor:
    """Several times faster than `cumsum` along the first dimension."""
    return torch.stack(list(accumulate(addends)))


def only(column: int) -> slice:
    return slice(column, column + 1)


def padded(rows: Iterable[Any], value: float) -> Tensor:
    """Rows of several lengths as one float32 matrix."""
    tensors = [torch.as_tensor(row, dtype=torch.float32) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=value)


def keep(module: nn.Module, **constants: Any) -> None:
    """Buffers that follow from the schema, and so are neither sent nor stored."""
    for name, values in constants.items():
        module.register_buffer(name, torch.as_tensor(values), persistent=False)
