"""SCAFFOLD (Karimireddy et al., 2020): a client steps along g - c_i + c.

c_i is the mean of the client's own gradients in its last round. Under SGD that equals the paper's
option II, and it stays defined under Adam. c is the mean of all c_i, weighted by examples.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from fedgen.config.settings import StrategySettings
from fedgen.federation.strategies.fedavg import FedAvg, LocalRule, Update
from fedgen.models.base import Model, Tensors


class ControlVariates(LocalRule):
    def __init__(
        self, settings: StrategySettings, model: Model, shared: Tensors, memory: Tensors
    ) -> None:
        super().__init__(settings, model, shared, memory)
        self._steps: Counter[str] = Counter()
        self._gradient_sums = {name: torch.zeros_like(p) for p, name in self.names.items()}
        self._shifts = {
            name: torch.as_tensor(shared.get(name, 0.0) - memory.get(name, 0.0)).to(p.device)
            for p, name in self.names.items()
        }

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        for parameter in parameters:
            name = self.names[parameter]
            self._steps[name] += 1
            if parameter.grad is not None:
                self._gradient_sums[name] += parameter.grad
                parameter.grad += self._shifts[name]

    def finish(self) -> Tensors:
        changes = {}
        for name, steps in self._steps.items():
            own = self._gradient_sums[name].cpu() / steps
            changes[name] = own - self.memory.get(name, 0.0)
            self.memory[name] = own
        return changes


class Scaffold(FedAvg):
    local_rule = ControlVariates

    def shared(self) -> Tensors:
        return self.memory

    def expected_extra(self, parameters: Tensors) -> Tensors:
        return parameters

    def step(self, state: Tensors, mean: Tensors, updates: Sequence[Update]) -> Tensors:
        all_rows = sum(client.rows for client in self.sites.clients)
        for update in updates:
            share = sum(update.weights.values()) / all_rows
            for name, change in update.extra.items():
                self.memory[name] = self.memory.get(name, 0.0) + share * change
        return state | mean


STRATEGY = Scaffold
