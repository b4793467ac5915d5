"""FedSGD (McMahan et al., 2017): a client gives one gradient a round, and the server steps.

No client takes a step of its own, so no split can make it drift. The server uses the stage's
optimiser, learning rate and schedule.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from fedgen.federation.sites import Sites
from fedgen.federation.strategies.fedavg import FedAvg, LocalRule, Update
from fedgen.models.base import Model, Tensors
from fedgen.models.tensors import prefixed, under
from fedgen.training import Plan, make_optimizer, optimizer_tensors


class OneGradient(LocalRule):
    """Returns the weights less their gradient, so that the server's mean gives the mean one."""

    def plan(self, plan: Plan) -> Plan:
        self._gradients: dict[nn.Parameter, torch.Tensor] = {}
        return replace(plan, learning_rates=(0.0, 0.0), optimizer="sgd", max_steps=1)

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        self._gradients |= {p: p.grad for p in parameters if p.grad is not None}

    @torch.no_grad()
    def finish(self) -> Tensors:
        for parameter, gradient in self._gradients.items():
            parameter.sub_(gradient)
        return {}


class FedSGD(FedAvg):
    local_rule = OneGradient

    def __init__(self, sites: Sites, stage: str, model: Model) -> None:
        super().__init__(sites, stage, model)
        self._model = model

    def step(self, state: Tensors, mean: Tensors, updates: Sequence[Update]) -> Tensors:
        self._model.load_state_dict(state)
        parameters = dict(self._model.named_parameters())
        for name in parameters.keys() & mean.keys():
            parameters[name].grad = (state[name] - mean[name]).to(self._model.device)
        for prefix, part in self._model.parts().items():
            for objective in part.objectives():
                moments = under(prefix, self.memory)
                optimizer = make_optimizer(objective, self.settings.optimizer, moments)
                optimizer.param_groups[0]["lr"] = self.settings.learning_rates(self.round)[0]
                optimizer.step()
                optimizer.zero_grad()
                self.memory |= prefixed(prefix, optimizer_tensors(objective, optimizer))
        return state | mean | {name: value.detach() for name, value in parameters.items()}


STRATEGY = FedSGD
