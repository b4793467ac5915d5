"""A logistic regression that is fitted to noisy counts of pairs, without any real row.

It is the distribution of most entropy that nearly has those counts. On synthetic rows x it
maximises <effects, counts> - sum_x log Z(x) - <penalties, effects^2> / 2, which is concave.
"""

import torch
from torch import Tensor

_ITERATIONS = 40


def fit_effects(
    inputs: Tensor, membership: Tensor, shares: Tensor, counts: Tensor, penalties: Tensor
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
    scaled, shift = (
        torch.zeros_like(counts, requires_grad=True),
        torch.zeros_like(shares, requires_grad=True),
    )
    optimizer = torch.optim.LBFGS(
        [scaled, shift], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        effects, bias = scaled * units, shift * shares.rsqrt()
        normalisers = (centred @ effects @ membership + bias + prior).logsumexp(1)
        fit = (effects * (excess - penalties * effects / 2)).sum() + bias @ shares
        (value := normalisers.mean() - fit).backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
    effects, bias = scaled.detach() * units, shift.detach() * shares.rsqrt()
    return effects, bias - means @ effects @ membership
