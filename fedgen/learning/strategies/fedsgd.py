"""FedSGD (McMahan et al., 2017): a site gives one gradient a round, and the coordinator steps.

No site takes a step of its own, so no split can make it drift. The coordinator uses the stage's
optimiser, learning rate and schedule.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from fedgen.learning.strategy import LocalRule, RoundTotal, ServerState, Strategy
from fedgen.learning.training import Plan, make_optimizer
from fedgen.tensors import Tensors, prefixed, under


class OneGradient(LocalRule):
    """Returns the weights less their gradient, so that the mean of them gives the mean one."""

    def plan(self, plan: Plan) -> Plan:
        self._gradients: dict[nn.Parameter, torch.Tensor] = {}
        return replace(plan, learning_rates=(0.0, 0.0), optimizer="sgd", max_steps=1, momentum=0.0)

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        self._gradients |= {p: p.grad for p in parameters if p.grad is not None}

    @torch.no_grad()
    def finish(self) -> Tensors:
        for parameter, gradient in self._gradients.items():
            parameter.sub_(gradient)
        return {}


class FedSGD(Strategy):
    local_rule = OneGradient

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        """The optimisers work on copies of the parameters and of their moments."""
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        copies = {name: nn.Parameter(state.weights[name].clone()) for name in names.values()}
        for name in copies.keys() & total.mean.keys():
            copies[name].grad = state.weights[name] - total.mean[name]
        memory = {name: moment.clone() for name, moment in state.memory.items()}
        plan = Plan.of(self.settings, 1, self.settings.learning_rates(total.number))
        for prefix, part in self.model.parts().items():
            for original in part.objectives():
                parameters = [copies[names[parameter]] for parameter in original.parameters]
                objective = replace(original, parameters=parameters)
                moments = under(prefix, memory)
                optimizer = make_optimizer(objective, plan, moments)
                optimizer.step(plan.learning_rates[0])
                memory |= prefixed(prefix, optimizer.tensors())
        stepped = {name: parameter.detach() for name, parameter in copies.items()}
        return ServerState(state.weights | total.mean | stepped, memory)


STRATEGY = FedSGD
