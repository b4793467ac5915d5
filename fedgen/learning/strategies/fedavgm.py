"""FedAvg with server momentum (Hsu et al., 2019)."""

from torch import Tensor

from fedgen.learning.server_optimizer import ServerOptimizer, decayed
from fedgen.tensors import Tensors


class FedAvgM(ServerOptimizer):
    default_learning_rate = 1.0

    def direction(self, name: str, change: Tensor, memory: Tensors) -> Tensor:
        return decayed(memory, f"velocity.{name}", self.settings.strategy.momentum, change)


STRATEGY = FedAvgM
