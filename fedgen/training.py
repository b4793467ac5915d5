"""The one local training loop, for sites and for the server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from fedgen.models.base import Model, Objective, Tensors
from fedgen.models.tensors import prefixed, under
from fedgen.schema.examples import Batch, Examples

# Changes the gradients of these parameters before their optimiser steps.
Correct = Callable[[Sequence[nn.Parameter]], None]


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch_size: int
    learning_rates: tuple[float, float]  # at the first step and after the last; linear between
    optimizer: str = "adam"


@dataclass(frozen=True)
class Outcome:
    losses: dict[str, float]
    optimizer_state: Tensors


def train(
    model: Model,
    examples: Examples,
    plan: Plan,
    *,
    prepare: Callable[[Batch], Batch] = lambda batch: batch,
    correct: Correct | None = None,
    optimizer_state: Tensors | None = None,
) -> Outcome:
    """Train in place, with torch's global randomness."""
    model.train()
    objectives = model.objectives()
    optimizers = [_optimizer(objective, plan, optimizer_state or {}) for objective in objectives]
    totals = torch.zeros(len(objectives), device=model.device)
    planned_steps = plan.epochs * -(-len(examples) // plan.batch_size)
    first_rate, last_rate = plan.learning_rates
    steps = 0
    for _ in range(plan.epochs):
        for batch in map(prepare, model.batches(examples, plan.batch_size)):
            rate = first_rate + (last_rate - first_rate) * min(1, steps / planned_steps)
            for number, objective in enumerate(objectives):
                totals[number] += _step(objective, optimizers[number], batch, rate, correct)
            model.after_step()
            steps += 1
    model.eval()

    state: Tensors = {}
    for objective, optimizer in zip(objectives, optimizers, strict=True):
        for index, moments in optimizer.state_dict()["state"].items():
            state |= prefixed(f"{objective.name}.{index}.", moments)
    names = [objective.name for objective in objectives]
    return Outcome(dict(zip(names, (totals / steps).tolist(), strict=True)), state)


def _step(
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    batch: Batch,
    rate: float,
    correct: Correct | None,
) -> torch.Tensor:
    optimizer.param_groups[0]["lr"] = rate
    loss = objective.loss(batch).mean()
    loss.backward(inputs=list(objective.parameters))
    if correct is not None:
        correct(objective.parameters)
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def _optimizer(objective: Objective, plan: Plan, stored: Tensors) -> torch.optim.Optimizer:
    parameters, decay = objective.parameters, objective.weight_decay
    optimizer: torch.optim.Optimizer
    if plan.optimizer == "sgd":
        optimizer = torch.optim.SGD(parameters, weight_decay=decay)
    else:
        optimizer = torch.optim.Adam(
            parameters, betas=objective.betas, weight_decay=decay, fused=True
        )
    if stored:
        state = {i: under(f"{objective.name}.{i}.", stored) for i in range(len(parameters))}
        optimizer.load_state_dict(
            optimizer.state_dict() | {"state": {i: kept for i, kept in state.items() if kept}}
        )
    return optimizer
