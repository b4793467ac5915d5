"""Tells a broken update from an honest one, by how far training can move a weight in a round.

The limits come from the settings and a site's rows, and never from the other sites' updates. So
no skew makes an honest site stand out, and they hold for a total as they do for one reply.
"""

import math

from fedgen.config.settings import Settings
from fedgen.learning.model import Model, Objective
from fedgen.tensors import Tensors

# No round makes any tensor this many times larger, unless training has broken down.
_BLOW_UP = 1e6
# Covers rounding, when the learning rate is tiny.
_ROUNDING = 1e-3


class Screen:
    def __init__(self, settings: Settings, role: str, model: Model) -> None:
        self._stage, self._privacy = settings.stage(role), settings.privacy
        names = {parameter: name for name, parameter in model.named_parameters()}
        self._trained = [
            (objective, [names[parameter] for parameter in objective.parameters])
            for part in model.parts().values()
            for objective in part.objectives()
        ]

    def limits(self, number: int, rows: int, repeats: int = 1) -> dict[str, float]:
        """How much each parameter can grow in that round, at a site with so many rows."""
        limits: dict[str, float] = {}
        for objective, names in self._trained:
            limit = self._limit(objective, number, rows, repeats) + _ROUNDING
            # A parameter of two objectives is stepped by both.
            limits |= {name: limits.get(name, 0) + limit for name in names}
        return {name: limit for name, limit in limits.items() if limit < math.inf}

    def for_site(self, limits: dict[str, float] | None) -> dict[str, float] | None:
        """Whether a part of the noise passes a limit would tell more than the total does."""
        return None if self._privacy.noise == "shared" else limits

    def _limit(self, objective: Objective, number: int, rows: int, repeats: int) -> float:
        stage, is_private = self._stage, self._privacy.name == "dp"
        rate = stage.learning_rates(number)[0] * objective.rate_scale
        is_gradient = stage.strategy.sends_gradients
        per_epoch = 1 / self._privacy.sample_rate if is_private else rows / stage.batch_size
        steps = repeats * (stage.local_epochs or 1) * math.ceil(per_epoch)
        if stage.strategy.steps_by_soap:  # Its step has one size, whatever the gradient's.
            return math.inf
        if stage.optimizer == "adam":
            return math.inf if is_gradient else rate * steps * longest_adam_step(*objective.betas)
        if is_private:  # SGD passes the noise on, which at a small site has no useful bound.
            return math.inf
        # Steps that lower the loss by L cover at most sqrt(2 * L * rate * steps), over all weights.
        # Momentum lengthens them by up to 1 / (1 - momentum).
        return (
            1 / rate if is_gradient else max(1, 5 * math.sqrt(rate * steps / (1 - stage.momentum)))
        )


def longest_adam_step(first: float, second: float) -> float:
    """In learning rates, for any gradients: Cauchy-Schwarz on the two moving averages."""
    if first**2 >= second:
        return math.inf
    return max(1, (1 - first) / math.sqrt((1 - second) * (1 - first**2 / second)))


def outgrown(before: Tensors, after: Tensors, limits: dict[str, float]) -> str | None:
    """Growth counts, and not change, since a model may clamp its weights."""
    for name, limit in limits.items():
        if name in after and after[name].numel():
            growth = float((after[name].abs() - before[name].abs()).max())
            if growth > limit:
                return f"{name} grew by {growth:.3g}, and a round allows {limit:.3g}"
    return None


def blown_up(before: Tensors, after: Tensors) -> str | None:
    """The check that suits any tensor, such as a buffer or a strategy's memory."""
    for name, tensor in after.items():
        if tensor.is_floating_point() and tensor.numel():
            size = float(tensor.abs().max())
            if size <= _BLOW_UP:
                continue
            # NaN fails too.
            if name not in before or not size <= _BLOW_UP * float(before[name].abs().max()):
                return f"{name} reached {size:.3g}"
    return None
