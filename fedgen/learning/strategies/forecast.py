"""The sites give one gradient a round, and the coordinator takes several steps of SOAP on it.

It forecasts how the gradient changes along the way from synthetic examples, as SVRG (Johnson and
Zhang, 2013) does from real ones. With v the weights that the sites had:

    gradient(w) = sites' gradient(v) + examples' gradient(w) - examples' gradient(v)

The examples supply only the curvature. Where the sites' gradient is zero, no step is taken.

A generator draws the examples at w. It then moves until they give the same gradient at v as the
sites' rows did. Examples drawn at v would let a Gaussian narrow by only 30% a round.
"""

import copy
import math

import torch

from fedgen.compute import seeded
from fedgen.config.settings import StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.examples import Batch
from fedgen.learning.model import Generator, Model
from fedgen.learning.strategies.soap import EpochGradient, Soap
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.tensors import Tensors

# A generator's steps in a round. With more rounds than usual, each has fewer.
_STEPS_A_ROUND, _USUAL_ROUNDS, _FEWEST_STEPS = 16, 16, 4
_MANY_ROWS, _FEWEST_EXAMPLES = 1_000, 128
_BATCHES_A_DRAW = 3
# Its forecasts hold only near the sites' weights. In learning rates: a round's way, and a step.
_REACH, _LONGEST_STEP = 3.2, 0.4


class LongEpochGradient(EpochGradient):
    """A gradient that serves for many steps must have less noise."""

    def start(self, model: Model) -> None:
        model.rows_an_epoch = 3 * Model.rows_an_epoch


class Forecast(Soap):
    local_rule = LongEpochGradient

    @classmethod
    def check(cls, role: str, settings: StageSettings) -> None:
        if role == "generator" and settings.fraction < 1:
            raise FedgenError(
                f"With generator.fraction={settings.fraction:g}, the strategy forecast would fit "
                "the samples to the few sites of its last rounds. "
                "Add generator.strategy.name=soap, which averages over many rounds."
            )

    def __init__(self, settings: StageSettings, model: Model) -> None:
        super().__init__(settings, model)
        if len(model.objectives()) != 1:
            raise FedgenError(
                "The strategy forecast needs a model with one loss, and so no GAN or class experts."
            )
        # Damping pulls the weights towards the sites', where the examples show no curvature.
        if isinstance(model, Generator):
            self.steps_a_round, self.examples_a_step = _work_of_a_round(settings, model)
            self.damping, self.momentum = 0.001, 0.93
            # Steps that the model shortens itself are not shortened twice.
            longest = min(_REACH / self.steps_a_round, _LONGEST_STEP)
            self.rate_scale = min(1, longest / model.objectives()[0].rate_scale)
        else:
            # A classifier's examples come from a finished generator, so its forecasts hold further.
            self.steps_a_round, self.examples_a_step = 8, 256
            self.damping, self.longest_side, self.rate_scale = 0.003, 2048, 1.0

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        state, measured = self.start_and_gradients(state, total)
        sent, moved = copy.deepcopy(self.model), copy.deepcopy(self.model)
        sent.load_state_dict(start := state.weights)
        steps, (first_rate, last_rate) = self.steps_a_round, self.rates(total.number)
        earlier_steps = (total.number - 1) * steps
        gradients, batches = dict(measured), list[Batch]()
        for step in range(steps):
            if step:
                moved.load_state_dict(state.weights)
                batches = batches or self.draw_batches(moved, min(_BATCHES_A_DRAW, steps - step))
                change = _change_in_gradients(sent, moved, batches.pop())
                for name, gradient in measured.items():
                    pull = self.damping * (state.weights[name] - start[name])
                    gradients[name] = gradient + change[name] + pull
            rate = self.rate_scale * (first_rate + (last_rate - first_rate) * step / steps)
            state = self.descend(state, gradients, earlier_steps + step + 1, rate)
        return state

    def draw_batches(self, model: Model, count: int) -> list[Batch]:
        """A generator draws its own examples, and a classifier's come from the run's generator."""
        source = model if isinstance(model, Generator) else self.generator
        assert source is not None
        examples = source.eval().draw(count * self.examples_a_step).labelled()
        parts = torch.arange(len(examples)).tensor_split(count)
        return [examples.batch(indices, model.device) for indices in parts]


def _work_of_a_round(settings: StageSettings, generator: Generator) -> tuple[int, int]:
    """Returns its steps, and the examples of each. A small table has less to learn."""
    rows = getattr(generator.schema, "row_count", math.inf)
    steps = _STEPS_A_ROUND if rows >= _MANY_ROWS else _STEPS_A_ROUND // 2
    steps = min(steps, max(_FEWEST_STEPS, steps * _USUAL_ROUNDS // settings.rounds))
    # Half a batch, since it passes through two models.
    return steps, math.ceil(min(settings.batch_size / 2, max(_FEWEST_EXAMPLES, rows / 8)))


def _change_in_gradients(sent: Model, moved: Model, batch: Batch) -> Tensors:
    """Both models get the same random numbers, so that their dropout cancels."""
    seed = int(torch.randint(2**62, ()))
    before, after = (_gradients(model, batch, seed) for model in (sent, moved))
    return {name: after[name] - before[name] for name in before}


def _gradients(model: Model, batch: Batch, seed: int) -> Tensors:
    (objective,) = model.train().objectives()
    with seeded(seed):
        loss = objective.loss(batch).mean()
    gradients = torch.autograd.grad(loss, objective.parameters, materialize_grads=True)
    names = {parameter: name for name, parameter in model.named_parameters()}
    return {names[p]: g.cpu() for p, g in zip(objective.parameters, gradients, strict=True)}


STRATEGY = Forecast
