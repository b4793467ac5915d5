"""SCAFFOLD (Karimireddy et al., 2020): a client steps along g - c_i + c.

c_i is the mean of the client's own gradients in its last round. Under SGD that equals the paper's
option II, and it stays defined under Adam. c is the mean of all c_i, weighted by examples.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from fedgen.learning.model import Model
from fedgen.learning.strategy import LocalRule, RoundTotal, ServerState, Strategy
from fedgen.tensors import Tensors, zeros_like


class ControlVariates(LocalRule):
    keeps_memory = True

    def start(self, model: Model) -> None:
        self._steps: Counter[str] = Counter()
        self._gradient_sums = {name: torch.zeros_like(p) for p, name in self.names.items()}
        self._shifts = {
            name: self.shared.get(name, 0.0) - self.memory.get(name, 0.0)
            for name in self.names.values()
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
            mean_gradient = self._gradient_sums[name] / steps
            changes[name] = mean_gradient - self.memory.get(name, 0.0)
            self.memory[name] = mean_gradient
        return changes


class Scaffold(Strategy):
    local_rule = ControlVariates

    def shared(self, state: ServerState) -> Tensors:
        return state.memory

    def zero_extra(self) -> Tensors:
        return zeros_like(dict(self.model.named_parameters()))

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        control = {name: state.memory.get(name, 0.0) + sum_ for name, sum_ in total.extra.items()}
        return ServerState(state.weights | total.mean, control)


STRATEGY = Scaffold
