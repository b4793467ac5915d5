"""A logistic regression that is fitted to noisy counts of pairs, without any real row.

It is the distribution of most entropy that nearly has those counts. On synthetic rows x it
maximises <effects, counts> - sum_x log Z(x) - <penalties, effects^2> / 2, which is concave.

A steep trend takes large effects in many cells, and their penalties would flatten it. So a pair of
ordered columns also has one slope, with a penalty of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_ITERATIONS = 40
# It is 1 for unrelated columns, and less the steeper the trend.
_SLOPE_CURVATURE = 0.3


class Trend(NamedTuple):
    """Effects that are a slope times an input's score times a group's."""

    inputs: Tensor
    groups: Tensor
    penalty: float


def fit_effects(
    inputs: Tensor,
    membership: Tensor,
    shares: Tensor,
    counts: Tensor,
    penalties: Tensor,
    trends: Sequence[Trend],
) -> tuple[Tensor, Tensor]:
    """The effect of each input on each group (I, G), and a bias for each cell (C).

    `inputs` (N, I) are indicators, and `membership` (G, C) says which cells a group holds. The
    result has the cells' `shares` exactly. `counts` and `penalties` (I, G) are per row, and an
    infinite penalty marks what was not counted.
    """
    means = inputs.mean(0)
    centred, group_shares = inputs - means, membership @ shares
    excess = counts - means.outer(group_shares)
    # In units of the curvature, all directions converge at about one pace.
    units = (means.outer(group_shares) + counts.clamp(min=0) / 4 + penalties).rsqrt()
    penalties, prior = penalties.nan_to_num(posinf=0), shares.log()
    trends = [*trends] or [Trend(torch.zeros_like(means), torch.zeros_like(group_shares), 1.0)]
    of_inputs = torch.stack([trend.inputs for trend in trends], dim=1)
    of_groups = torch.stack([trend.groups for trend in trends])
    slope_penalties = torch.tensor([trend.penalty for trend in trends])
    unknowns = [torch.zeros_like(t, requires_grad=True) for t in (counts, slope_penalties, shares)]
    optimizer = torch.optim.LBFGS(
        unknowns, max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def solution() -> tuple[Tensor, Tensor, Tensor]:
        """Returns the effects, the bias, and the penalty for them."""
        cells = unknowns[0] * units
        slopes = unknowns[1] * (_SLOPE_CURVATURE + slope_penalties).rsqrt()
        penalty = (penalties * cells**2).sum() + slope_penalties @ slopes**2
        return cells + of_inputs * slopes @ of_groups, unknowns[2] * shares.rsqrt(), penalty / 2

    def loss() -> Tensor:
        optimizer.zero_grad()
        effects, bias, penalty = solution()
        normalisers = (centred @ effects @ membership + bias + prior).logsumexp(1)
        fit = (effects * excess).sum() + bias @ shares
        (value := normalisers.mean() - fit + penalty).backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
    effects, bias, _ = (part.detach() for part in solution())
    return effects, bias - means @ effects @ membership
