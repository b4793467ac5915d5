"""DP-SGD (Abadi et al., 2016), as a way of stepping in the one training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fedgen.config.settings import Settings
from fedgen.errors import Refusal
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import Model, Objective
from fedgen.learning.training import Descent, Plan
from fedgen.privacy.accountant import Release
from fedgen.privacy.clipping import clipped_sum
from fedgen.privacy.entropy import poisson_sample, with_gaussian_noise
from fedgen.protocol.fixed_point import SPACING

# Bounds the memory of per-record gradients.
_CHUNK = 512


def steps_a_round(settings: Settings, role: str) -> int:
    stage = settings.stage(role)
    if stage.strategy.sends_gradients:
        return 1
    return max(1, round((stage.local_epochs or 1) / settings.privacy.sample_rate))


@dataclass(frozen=True)
class PrivateDescent(Descent):
    release: Release
    clip: float | None
    # The noisy count that the site has released. The true one is not public.
    rows: int
    # The fewest sites whose parts add up to the noise.
    parts: int = 1

    def steps(self, examples: Examples, plan: Plan) -> int:
        return self.release.steps

    def batches(self, model: Model, examples: Examples, plan: Plan) -> Iterator[Batch]:
        for _ in range(self.release.steps):
            chosen = poisson_sample(len(examples), self.release.sample_rate)
            yield examples.batch(chosen, model.device)

    def backward(self, model: Model, objective: Objective, batch: Batch) -> Tensor:
        """An empty batch gives noise alone. The loss is not released, and is given as 0."""
        clip = self.clip or model.default_clip
        totals = {parameter: torch.zeros_like(parameter) for parameter in objective.parameters}
        for start in range(0, len(batch.labels), _CHUNK):
            chunk = Batch(*(part[start : start + _CHUNK] for part in batch))
            clipped = clipped_sum(model, partial(objective.loss, chunk), clip)
            for parameter, gradient in clipped.items():
                totals[parameter] += gradient
        deviation = self.release.noise * clip / self.parts**0.5
        expected_rows = self.release.sample_rate * self.rows
        for parameter, total in totals.items():
            if self.parts > 1:
                _check_noise_survives(parameter, deviation / expected_rows, self.rows)
            noisy = with_gaussian_noise(total, deviation)
            parameter.grad = (noisy / expected_rows).to(parameter.dtype)
        return torch.zeros((), device=model.device)


def _check_noise_survives(weights: Tensor, deviation: float, rows: int) -> None:
    """The other sites count on this part, so rounding on its way into the total must keep it."""
    in_weights = torch.finfo(weights.dtype).eps * float(weights.detach().abs().max())
    if deviation < 2 * max(in_weights, SPACING / rows):
        raise Refusal(
            "This site's part of the noise would be lost in rounding. Set privacy.noise=each."
        )
