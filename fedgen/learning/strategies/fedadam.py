"""FedAdam (Reddi et al., 2021), which like the paper has no bias correction."""

from torch import Tensor

from fedgen.learning.server_optimizer import ServerOptimizer, decayed
from fedgen.tensors import Tensors

_SECOND_DECAY = 0.99
_ADAPTIVITY = 1e-3


class FedAdam(ServerOptimizer):
    default_learning_rate = 0.01

    def direction(self, name: str, change: Tensor, memory: Tensors) -> Tensor:
        decay = self.settings.strategy.momentum
        first = decayed(memory, f"first.{name}", decay, (1 - decay) * change)
        second = decayed(memory, f"second.{name}", _SECOND_DECAY, (1 - _SECOND_DECAY) * change**2)
        return first / (second.sqrt() + _ADAPTIVITY)


STRATEGY = FedAdam
