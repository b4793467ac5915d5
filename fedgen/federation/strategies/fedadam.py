"""FedAdam (Reddi et al., 2021), which like the paper has no bias correction."""

from torch import Tensor

from fedgen.federation.server_optimizer import ServerOptimizer

_SECOND_DECAY = 0.99
_ADAPTIVITY = 1e-3


class FedAdam(ServerOptimizer):
    default_learning_rate = 0.01

    def direction(self, name: str, change: Tensor) -> Tensor:
        decay = self.settings.strategy.momentum
        first = self.decayed(f"first.{name}", decay, (1 - decay) * change)
        second = self.decayed(f"second.{name}", _SECOND_DECAY, (1 - _SECOND_DECAY) * change**2)
        return first / (second.sqrt() + _ADAPTIVITY)


STRATEGY = FedAdam
