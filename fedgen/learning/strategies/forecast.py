"""The sites give one gradient a round, and the coordinator takes several steps of SOAP on it.

It forecasts how the gradient changes along the way from synthetic examples, as SVRG (Johnson and
Zhang, 2013) does from real ones. With v the weights that the sites had:

    gradient(w) = sites' gradient(v) + examples' gradient(w) - examples' gradient(v)

The examples supply only the curvature. Where the sites' gradient is zero, no step is taken.
"""

import copy

import torch

from fedgen.compute import seeded
from fedgen.config.settings import StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.examples import Batch
from fedgen.learning.model import Generator, Model
from fedgen.learning.strategies.soap import Soap
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.tensors import Tensors


class Forecast(Soap):
    steps_a_round = 6
    # Pulls the weights towards those that the sites had, where the examples show no curvature.
    damping = 0.05

    def __init__(self, settings: StageSettings, model: Model) -> None:
        super().__init__(settings, model)
        self.examples_a_step = settings.batch_size
        if not isinstance(model, Generator):
            # A classifier's examples come from a finished generator, so its forecasts hold further.
            self.steps_a_round, self.examples_a_step = 8, 256
            self.damping, self.longest_side = 0.003, 2048
        if len(model.objectives()) != 1:
            raise FedgenError(
                "The strategy forecast needs a model with one loss, and so no GAN or class experts."
            )

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        state, measured = self.start_and_gradients(state, total)
        sent, moved = copy.deepcopy(self.model), copy.deepcopy(self.model)
        sent.load_state_dict(start := state.weights)
        steps, (first_rate, last_rate) = self.steps_a_round, self.rates(total.number)
        earlier_steps = (total.number - 1) * steps
        gradients = dict(measured)
        for step in range(steps):
            if step:
                moved.load_state_dict(state.weights)
                change = _change_in_gradients(sent, moved, self.draw_batch(sent))
                for name, gradient in measured.items():
                    pull = self.damping * (state.weights[name] - start[name])
                    gradients[name] = gradient + change[name] + pull
            rate = first_rate + (last_rate - first_rate) * step / steps
            state = self.descend(state, gradients, earlier_steps + step + 1, rate)
        return state

    def draw_batch(self, sent: Model) -> Batch:
        """A generator draws its own examples, and a classifier's come from the run's generator."""
        source = sent if isinstance(sent, Generator) else self.generator
        assert source is not None
        examples = source.eval().draw(self.examples_a_step).labelled()
        return examples.batch(torch.arange(len(examples)), sent.device)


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
