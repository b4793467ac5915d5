"""Strategies that treat the clients' mean change as a gradient (Reddi et al., 2021)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from fedgen.federation.strategies.fedavg import FedAvg, Update
from fedgen.models.base import Tensors


class ServerOptimizer(FedAvg):
    default_learning_rate: ClassVar[float]

    @abstractmethod
    def direction(self, name: str, change: Tensor) -> Tensor: ...

    def step(self, state: Tensors, mean: Tensors, updates: Sequence[Update]) -> Tensors:
        """Buffers are only averaged: stepping a running variance can make it negative."""
        rate = self.settings.strategy.learning_rate or self.default_learning_rate
        stepped = {
            name: state[name] + rate * self.direction(name, mean[name] - state[name])
            for name in self.parameter_names
            if name in mean
        }
        return state | mean | stepped

    def decayed(self, key: str, decay: float, addend: Tensor) -> Tensor:
        self.memory[key] = decay * self.memory.get(key, 0.0) + addend
        return self.memory[key]
