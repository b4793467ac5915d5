"""Strategies that treat the sites' mean change as a gradient (Reddi et al., 2021)."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from fedgen.learning.strategy import RoundTotal, ServerState, Strategy
from fedgen.tensors import Tensors


class ServerOptimizer(Strategy, ABC):
    default_learning_rate: ClassVar[float]

    @abstractmethod
    def direction(self, name: str, change: Tensor, memory: Tensors) -> Tensor:
        """The way to move one parameter. Its moments in `memory` are replaced by new ones."""

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        """Buffers are only averaged: stepping a running variance can make it negative."""
        rate = self.settings.strategy.learning_rate or self.default_learning_rate
        before, memory = state.weights, dict(state.memory)
        stepped = {
            name: before[name]
            + rate * self.direction(name, total.mean[name] - before[name], memory)
            for name, _ in self.model.named_parameters()
            if name in total.mean
        }
        return ServerState(before | total.mean | stepped, memory)


def decayed(memory: Tensors, key: str, decay: float, addend: Tensor) -> Tensor:
    memory[key] = decay * memory.get(key, 0.0) + addend
    return memory[key]
