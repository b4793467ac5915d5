"""FedProx (Li et al., 2020): each client adds mu / 2 * |w - w_global|^2 to its loss."""

from collections.abc import Sequence

from torch import nn

from fedgen.config.settings import StrategySettings
from fedgen.learning.model import Model
from fedgen.learning.strategy import LocalRule, Strategy
from fedgen.tensors import Tensors


class Proximal(LocalRule):
    def __init__(
        self, settings: StrategySettings, model: Model, shared: Tensors, memory: Tensors
    ) -> None:
        super().__init__(settings, model, shared, memory)
        # Flower's FedProx leaves this term to its clients, under its own name for mu.
        self._mu = (settings.model_extra or {}).get("proximal_mu", settings.mu)
        self._start = {parameter: parameter.detach().clone() for parameter in model.parameters()}

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        for parameter in parameters:
            if parameter.grad is not None:
                drift = parameter.detach() - self._start[parameter]
                parameter.grad.add_(drift, alpha=self._mu)


class FedProx(Strategy):
    local_rule = Proximal


STRATEGY = FedProx
