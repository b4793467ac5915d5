"""Strategies that look at each site's update, so that a few bad ones cannot decide the model."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.learning.attacks import bad_count
from fedgen.learning.strategy import RoundTotal, ServerState, SiteUpdate, Strategy
from fedgen.tensors import Tensors


class RobustStrategy(Strategy, ABC):
    needs_single_updates = True

    @abstractmethod
    def combine(self, changes: Tensor, rows: Tensor) -> Tensor:
        """One change of the parameters, (P,), from the sites' changes, (S, P), and rows, (S,)."""

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        weights = dict(state.weights)
        for updates in total.updates.values():
            weights |= self._combined(state.weights, updates)
        return ServerState(weights, state.memory)

    def bad_sites(self, sites: int) -> int:
        """How many to guard against: as many as an attack of that share has, but under half."""
        return min(bad_count(self.settings.strategy.bad_share, sites), (sites - 1) // 2)

    def _combined(self, before: Tensors, updates: list[SiteUpdate]) -> Tensors:
        """Buffers take the sites' median, which keeps a running variance positive."""
        parameters = dict(self.model.named_parameters(remove_duplicate=False))
        names = [name for name in before if name in parameters and name in updates[0].weights]
        start = _flat(before, names)
        changes = torch.stack([_flat(update.weights, names) for update in updates]).sub_(start)
        change = self.combine(changes, torch.tensor([float(update.rows) for update in updates]))
        if not isinstance(change, Tensor) or change.shape != start.shape:
            raise FedgenError(
                f"The strategy {self.settings.strategy.name} must return one tensor of shape "
                f"{tuple(start.shape)} from combine()."
            )
        pieces = (start + change).split([before[name].numel() for name in names])
        stepped = {
            name: piece.reshape(before[name].shape).to(before[name].dtype, copy=True)
            for name, piece in zip(names, pieces, strict=True)
        }
        return stepped | {
            name: _middle(torch.stack([update.weights[name] for update in updates]))
            for name in updates[0].weights.keys() - stepped.keys()
        }


def trimmed_mean(values: Tensor, cut: int) -> Tensor:
    """Of each column, without its `cut` smallest and its `cut` largest values."""
    return values.sort(0).values[cut : len(values) - cut].mean(0)


def _flat(weights: Tensors, names: list[str]) -> Tensor:
    return torch.cat([weights[name].flatten() for name in names])


def _middle(values: Tensor) -> Tensor:
    return values.sort(0).values[len(values) // 2].clone()
