"""The one local training loop, for sites and for the server."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor, nn

from fedgen.config.settings import StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import Model, Objective
from fedgen.learning.optimizer import SGD, Adam, Optimizer
from fedgen.tensors import Tensors

# Changes the gradients of these parameters before their optimiser steps.
Correct = Callable[[Sequence[nn.Parameter]], None]
# From the model, a batch and its mean loss to the loss that a step minimises.
ChangeLoss = Callable[[Model, Batch, Tensor], Tensor]


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch_size: int
    learning_rates: tuple[float, float]  # at the first step and after the last; linear between
    optimizer: str = "adam"
    max_steps: int | None = None
    momentum: float = 0.0  # of SGD
    weight_decay: float = 0.0  # on top of an objective's own

    @classmethod
    def of(cls, stage: StageSettings, epochs: int, rates: tuple[float, float]) -> "Plan":
        """With the stage's batch size and optimiser."""
        optimizer = (stage.optimizer, None, stage.momentum, stage.weight_decay)
        return cls(epochs, stage.batch_size, rates, *optimizer)


@dataclass(frozen=True)
class Outcome:
    losses: dict[str, float]
    optimizer_state: Tensors


class Descent:
    """Which batches the loop sees, and how each becomes a gradient. DP-SGD changes both."""

    def steps(self, examples: Examples, plan: Plan) -> int:
        return plan.epochs * -(-len(examples) // plan.batch_size)

    def batches(self, model: Model, examples: Examples, plan: Plan) -> Iterator[Batch]:
        for _ in range(plan.epochs):
            yield from model.batches(examples, plan.batch_size)

    def backward(self, model: Model, objective: Objective, batch: Batch) -> Tensor:
        """Set the gradients of the objective's parameters, and return the loss."""
        loss = objective.loss(batch).mean()
        loss.backward(inputs=list(objective.parameters))
        return loss.detach()


PLAIN = Descent()


def train(
    model: Model,
    examples: Examples,
    plan: Plan,
    *,
    prepare: Callable[[Batch], Batch] = lambda batch: batch,
    correct: Correct = lambda parameters: None,
    change_loss: ChangeLoss | None = None,
    optimizer_state: Tensors | None = None,
    descent: Descent = PLAIN,
) -> Outcome:
    """Train in place, with torch's global randomness."""
    model.train()
    objectives = model.objectives()
    if change_loss is not None:
        objectives = [_with_changed_loss(model, o, change_loss) for o in objectives]
    optimizers = [make_optimizer(o, plan, optimizer_state or {}) for o in objectives]
    totals = torch.zeros(len(objectives), device=model.device)
    planned_steps = min(descent.steps(examples, plan), plan.max_steps or math.inf)
    first_rate, last_rate = plan.learning_rates
    steps = 0
    for batch in map(prepare, islice(descent.batches(model, examples, plan), plan.max_steps)):
        rate = first_rate + (last_rate - first_rate) * min(1, steps / planned_steps)
        for number, (objective, optimizer) in enumerate(zip(objectives, optimizers, strict=True)):
            totals[number] += descent.backward(model, objective, batch)
            correct(objective.parameters)
            optimizer.step(rate)
        model.after_step()
        steps += 1
    model.eval()

    state: Tensors = {}
    for optimizer in optimizers:
        state |= optimizer.tensors()
    names = [objective.name for objective in objectives]
    return Outcome(dict(zip(names, (totals / steps).tolist(), strict=True)), state)


def _with_changed_loss(model: Model, objective: Objective, change: ChangeLoss) -> Objective:
    def loss(batch: Batch) -> Tensor:
        changed = change(model, batch, objective.loss(batch).mean())
        if not isinstance(changed, Tensor) or not changed.requires_grad:
            raise FedgenError("LocalRule.loss must return the loss, with its own term added.")
        return changed

    return replace(objective, loss=loss)


def make_optimizer(objective: Objective, plan: Plan, stored: Tensors) -> Optimizer:
    if plan.optimizer == "sgd":
        return SGD(objective, plan.weight_decay, stored, plan.momentum)
    return Adam(objective, plan.weight_decay, stored)
