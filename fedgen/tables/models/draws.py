"""Random draws for sampling many rows at once."""

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

# Later dimensions of a Sobol sequence are too alike within one block.
_MAX_EVEN_COLUMNS = 16


def quasi_random_uniforms(columns: int, rows: int) -> Tensor:
    """Uniform numbers, (columns, rows), spread more evenly over pairs of columns than by chance.

    A random shift leaves each row uniform by itself, so only the sampling error changes.
    """
    draws = torch.rand(columns, rows)
    even = torch.randperm(columns)[:_MAX_EVEN_COLUMNS]
    points = SobolEngine(len(even)).draw(rows)[torch.randperm(rows)].T
    draws[even] = (points + torch.rand(len(even), 1)).frac_()
    return draws


def choose(weights: Tensor, draws: Tensor | None = None) -> Tensor:
    """One index a row, in proportion to `weights`. Several times faster than `multinomial`."""
    ends = weights.cumsum(1)
    draws = torch.rand(len(ends), device=ends.device) if draws is None else draws
    points = (1 - draws[:, None]) * ends[:, -1:]
    return torch.searchsorted(ends, points).squeeze(1).clamp_(max=ends.shape[1] - 1)
