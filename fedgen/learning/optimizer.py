"""Adam and SGD, as torch's functions for one step.

Its optimiser classes import its compiler, which costs every process seconds and about 100 MB.
"""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from fedgen.learning.model import Objective
from fedgen.tensors import Tensors, prefixed, under


class Optimizer:
    """Steps one objective's parameters. `stored` is empty, or what `tensors` gave."""

    def __init__(self, objective: Objective, weight_decay: float, stored: Tensors) -> None:
        self._objective = objective
        self._weight_decay = objective.weight_decay + weight_decay
        self._moments: dict[nn.Parameter, Tensors] = {}
        for index, parameter in enumerate(objective.parameters):
            kept = under(f"{objective.name}.{index}.", stored)
            self._moments[parameter] = {name: t.to(parameter.device) for name, t in kept.items()}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses up the gradients. A parameter that has none stays as it is."""
        gradients = {p: p.grad for p in self._moments if p.grad is not None}
        moments = [self._moments[parameter] for parameter in gradients]
        rate *= self._objective.rate_scale
        self._update(list(gradients), list(gradients.values()), moments, rate)
        for parameter in gradients:
            parameter.grad = None

    def tensors(self) -> Tensors:
        tensors: Tensors = {}
        for index, moments in enumerate(self._moments.values()):
            tensors |= prefixed(f"{self._objective.name}.{index}.", moments)
        return tensors

    def _update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        moments: list[Tensors],
        rate: float,
    ) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    def _update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        moments: list[Tensors],
        rate: float,
    ) -> None:
        for weight, kept in zip(weights, moments, strict=True):
            if not kept:
                kept["step"] = torch.zeros((), dtype=torch.float32, device=weight.device)
                kept["exp_avg"] = torch.zeros_like(weight)
                kept["exp_avg_sq"] = torch.zeros_like(weight)
        adam(
            weights,
            gradients,
            exp_avgs=[kept["exp_avg"] for kept in moments],
            exp_avg_sqs=[kept["exp_avg_sq"] for kept in moments],
            max_exp_avg_sqs=[],
            state_steps=[kept["step"] for kept in moments],
            fused=True,
            amsgrad=False,
            beta1=self._objective.betas[0],
            beta2=self._objective.betas[1],
            lr=rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )


class SGD(Optimizer):
    def __init__(
        self, objective: Objective, weight_decay: float, stored: Tensors, momentum: float
    ) -> None:
        super().__init__(objective, weight_decay, stored)
        self._momentum = momentum

    def _update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        moments: list[Tensors],
        rate: float,
    ) -> None:
        buffers = [kept.get("momentum_buffer") for kept in moments]
        sgd(
            weights,
            gradients,
            buffers,
            weight_decay=self._weight_decay,
            momentum=self._momentum,
            lr=rate,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )
        for kept, buffer in zip(moments, buffers, strict=True):
            if buffer is not None:  # The first step with momentum makes it.
                kept["momentum_buffer"] = buffer
