"""FedNova (Wang et al., 2020): a site that takes more steps does not pull the model further.

Each site sends its change divided by its steps a_i, in place of its parameters. The coordinator
moves the model by the mean of those, times the mean of the a_i.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fedgen import extend


class NormalisedChange(extend.LocalRule):
    def start(self, model: Any) -> None:
        self._start = {name: p.detach().clone() for p, name in self.names.items()}
        self._steps: Counter[str] = Counter()

    def plan(self, plan: Any) -> Any:
        self._momentum = plan.momentum if plan.optimizer == "sgd" else 0.0
        return plan

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        self._steps.update(self.names[parameter] for parameter in parameters)

    def send(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        sent = dict(weights)
        for name in weights.keys() & self._start.keys():
            steps = _effective_steps(max(1, self._steps[name]), self._momentum)
            sent[f"{name}.change"] = (sent.pop(name) - self._start[name]) / steps
            sent[f"{name}.steps"] = torch.tensor(steps, dtype=torch.float32)
        return sent


def _effective_steps(steps: int, momentum: float) -> float:
    """The paper's |a_i|: under momentum, a gradient goes on counting in the later steps."""
    return (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)


class FedNova(extend.Strategy):
    local_rule = NormalisedChange

    def zero_sent(self) -> dict[str, Tensor]:
        zeros = super().zero_sent()
        for name, _ in self.model.named_parameters():
            zeros[f"{name}.change"], zeros[f"{name}.steps"] = zeros.pop(name), torch.zeros(())
        return zeros

    def step(self, state: extend.ServerState, total: extend.RoundTotal) -> extend.ServerState:
        weights = {}
        for name, before in state.weights.items():
            if (change := total.mean.get(f"{name}.change")) is not None:
                weights[name] = before + total.mean[f"{name}.steps"] * change
            else:  # A buffer, or a class expert that no site trained.
                weights[name] = total.mean.get(name, before)
        return extend.ServerState(weights)


STRATEGY = FedNova
