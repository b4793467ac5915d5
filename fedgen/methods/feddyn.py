"""FedDyn (Acar et al., 2021): a site minimises L(w) - <g, w> + alpha / 2 * |w - w_shared|^2.

After a round its g falls by alpha times its change. The coordinator keeps h, the mean of all
sites' g, and the next model is the sites' mean less h / alpha. Means are weighted by rows.
"""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from fedgen import FedgenError, extend


class DynamicTerms(extend.LocalRule):
    keeps_memory = True

    def start(self, model: Any) -> None:
        self._start = {parameter: parameter.detach().clone() for parameter in self.names}

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        for parameter in parameters:
            if parameter.grad is not None:
                parameter.grad -= self._next_g(parameter)

    def finish(self) -> dict[str, Tensor]:
        self.memory |= {name: self._next_g(parameter) for parameter, name in self.names.items()}
        # Its total is the share of all rows that took part.
        return {"share": torch.ones(())}

    def _next_g(self, parameter: nn.Parameter) -> Tensor:
        change = parameter.detach() - self._start[parameter]
        return self.memory.get(self.names[parameter], 0.0) - self.options.alpha * change


class FedDyn(extend.Strategy):
    local_rule = DynamicTerms

    class Options(extend.Options):
        alpha: PositiveFloat = 0.01

    @classmethod
    def check(cls, role: str, settings: Any) -> None:
        if role == "generator" and settings.skew_remedy == "class_experts":
            raise FedgenError(
                "feddyn cannot train class experts, since h needs each site's share of the rows. "
                "Set downstream.strategy.name=feddyn, or generator.skew_remedy=none."
            )

    def zero_extra(self) -> dict[str, Tensor]:
        return {"share": torch.zeros(())}

    def step(self, state: extend.ServerState, total: extend.RoundTotal) -> extend.ServerState:
        alpha, weights, h = self.options.alpha, state.weights | total.mean, {}
        for name, _ in self.model.named_parameters():
            change = total.extra["share"] * (weights[name] - state.weights[name])
            h[name] = state.memory.get(name, 0.0) - alpha * change
            weights[name] = weights[name] - h[name] / alpha
        return extend.ServerState(weights, h)


STRATEGY = FedDyn
