"""The sites give their gradients, and the coordinator takes one step of SOAP (Vyas et al., 2024).

SOAP is Adam in the eigenbasis of each weight matrix's gradients. One of its steps does the work
of many of Adam's, so few rounds suffice. No site takes a step of its own, and the result does not
depend on how the rows are split.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from fedgen.learning.model import Objective
from fedgen.learning.server_optimizer import decayed
from fedgen.learning.strategy import LocalRule, RoundTotal, ServerState, Strategy
from fedgen.learning.training import Plan
from fedgen.tensors import Tensors, prefixed, under

_SECOND_DECAY, _BASIS_DECAY = 0.95, 0.9
_EPSILON = 1e-6
_WARM_UP_STEPS = 4
# A new basis costs the cube of a matrix's side. So a longer side gets one only every few steps.
SHORT_SIDE, _STEPS_A_LONG_BASIS = 256, 8


class EpochGradient(LocalRule):
    """Returns the weights less their mean gradient over one epoch."""

    def plan(self, plan: Plan) -> Plan:
        self._sums: dict[nn.Parameter, Tensor] = {}
        self._batches: Counter[nn.Parameter] = Counter()
        return replace(plan, epochs=1, learning_rates=(0.0, 0.0), optimizer="sgd")

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        for parameter in parameters:
            self._batches[parameter] += 1
            if parameter.grad is not None:
                self._sums[parameter] = parameter.grad + self._sums.get(parameter, 0.0)
                parameter.grad = None

    @torch.no_grad()
    def finish(self) -> Tensors:
        for parameter, total in self._sums.items():
            parameter.sub_(total / self._batches[parameter])
        return {}


class Soap(Strategy):
    local_rule = EpochGradient
    # A longer side is not rotated. At one step a round, too few gradients show its basis.
    longest_side = SHORT_SIDE
    momentum = 0.8

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        start, gradients = self.start_and_gradients(state, total)
        return self.descend(start, gradients, total.number, self.rates(total.number)[0])

    def rates(self, round_number: int) -> tuple[float, float]:
        """At the start and at the end of a round."""
        stage = self.settings
        peak = stage.strategy.learning_rate or stage.learning_rate
        first, last = stage.learning_rates(round_number)
        return peak * (first / stage.learning_rate), peak * (last / stage.learning_rate)

    def start_and_gradients(
        self, state: ServerState, total: RoundTotal
    ) -> tuple[ServerState, Tensors]:
        """The state with the sites' buffers, and the mean gradient of each trained parameter."""
        before = {name: state.weights[name] for name in self.objectives if name in total.mean}
        gradients = {name: weights - total.mean[name] for name, weights in before.items()}
        return ServerState(state.weights | total.mean | before, state.memory), gradients

    def descend(
        self, state: ServerState, gradients: Tensors, step_number: int, rate: float
    ) -> ServerState:
        """One step of SOAP. The gradients lack the weight decay."""
        rate *= min(1, step_number / _WARM_UP_STEPS)
        weights, memory = dict(state.weights), dict(state.memory)
        for name, gradient in gradients.items():
            before, remembered = weights[name], under(f"{name}.", memory)
            objective = self.objectives[name]
            gradient = gradient + objective.weight_decay * before
            # A convolution's kernels are the rows of one matrix.
            gradient = gradient.flatten(1) if gradient.dim() == 4 else gradient
            direction = _direction(
                gradient, remembered, step_number, self.longest_side, self.momentum
            )
            weights[name] = before - rate * objective.rate_scale * direction.view_as(before)
            memory |= prefixed(f"{name}.", remembered)
        return ServerState(weights, memory)

    @cached_property
    def objectives(self) -> dict[str, Objective]:
        """By the name of each parameter that has one."""
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        return {
            names[parameter]: objective
            for part in self.model.parts().values()
            for objective in part.objectives()
            for parameter in objective.parameters
        }


def _direction(
    gradient: Tensor, memory: Tensors, number: int, longest_side: int, first_decay: float = 0.8
) -> Tensor:
    """The last two dimensions are a matrix. The tensors in `memory` are replaced by new ones."""
    first = decayed(memory, "first", first_decay, (1 - first_decay) * gradient)
    momentum = (first / (1 - first_decay**number)).lerp(gradient, 1 - first_decay)  # Nesterov's
    is_matrix = gradient.dim() > 1 and min(gradient.shape[-2:]) > 1
    sides = [side for side in (-2, -1) if is_matrix and gradient.shape[side] <= longest_side]
    bases = {side: _next_basis(gradient, side, memory, number) for side in sides}
    for side, basis in bases.items():
        gradient, momentum = (_rotated(some, side, basis) for some in (gradient, momentum))
    second = decayed(memory, "second", _SECOND_DECAY, (1 - _SECOND_DECAY) * gradient.square())
    direction = momentum / ((second / (1 - _SECOND_DECAY**number)).sqrt() + _EPSILON)
    for side, basis in bases.items():
        direction = _rotated(direction, side, basis.mT)
    return direction


def _next_basis(gradient: Tensor, side: int, memory: Tensors, number: int) -> Tensor:
    """One step of power iteration. Adam's second moment is carried over to the new basis."""
    vectors = gradient.transpose(side, -1)
    covariance = decayed(memory, f"covariance{side}", _BASIS_DECAY, vectors.mT @ vectors)
    before = memory.get(f"basis{side}")
    if before is None:
        before = torch.eye(gradient.shape[side])
    elif gradient.shape[side] > SHORT_SIDE and number % _STEPS_A_LONG_BASIS:
        return before
    basis = memory[f"basis{side}"] = torch.linalg.qr(covariance @ before).Q.contiguous()
    if "second" in memory:
        memory["second"] = _rotated(memory["second"], side, (before.mT @ basis).square())
    return basis


def _rotated(matrix: Tensor, side: int, basis: Tensor) -> Tensor:
    return matrix @ basis if side == -1 else basis.mT @ matrix


STRATEGY = Soap
