"""FedAvg with server momentum (Hsu et al., 2019)."""

from torch import Tensor

from fedgen.federation.server_optimizer import ServerOptimizer


class FedAvgM(ServerOptimizer):
    default_learning_rate = 1.0

    def direction(self, name: str, change: Tensor) -> Tensor:
        return self.decayed(f"velocity.{name}", self.settings.strategy.momentum, change)


STRATEGY = FedAvgM
