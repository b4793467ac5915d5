"""How the sites' training becomes the next shared model. A strategy neither samples nor sends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from fedgen.config.settings import Section, StageSettings, StrategySettings
from fedgen.learning.model import Generator, Model
from fedgen.learning.training import Plan
from fedgen.tensors import Tensors


@dataclass(frozen=True)
class ServerState:
    """All that lasts from one round to the next. It is what a checkpoint holds."""

    weights: Tensors
    memory: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class SiteUpdate:
    """What one site made of one part of the model. Only class experts have several parts."""

    site: str
    weights: Tensors
    rows: int
    loss: float


@dataclass(frozen=True)
class RoundTotal:
    number: int
    # The mean of the sites' weights, by their rows. It lacks the parts that no site trained.
    mean: Tensors
    # The sum of what their local rules returned, each weighted by its share of all sites' rows.
    extra: Tensors = field(default_factory=dict)
    # By part, in client order. Empty unless the strategy `needs_single_updates`.
    updates: dict[str, list[SiteUpdate]] = field(default_factory=dict)


class LocalRule:
    """A strategy's side at a site, for one round."""

    def __init__(
        self, settings: StrategySettings, model: Model, shared: Tensors, memory: Tensors
    ) -> None:
        self.settings = settings
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        self.shared = shared  # from the coordinator
        self.memory = memory  # from this site's last round, and kept for its next

    def plan(self, plan: Plan) -> Plan:
        return plan

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        """Change these parameters' gradients before a step."""

    def finish(self) -> Tensors:
        """What to send beside the model."""
        return {}


class Strategy:
    """By default, FedAvg. `model` shows which tensors are parameters, and is never changed."""

    local_rule = LocalRule
    Options: ClassVar[type[Section]] = Section
    # Secure aggregation hides them, so such a strategy cannot run under it.
    needs_single_updates: ClassVar[bool] = False
    # In a classifier's stage, the run's trained generator, if it has one.
    generator: Generator | None = None

    def __init__(self, settings: StageSettings, model: Model) -> None:
        self.settings = settings
        self.model = model
        self.options: Any = self.read_options(settings)

    @classmethod
    def read_options(cls, settings: StageSettings) -> Any:
        return settings.strategy.options(cls.Options, "strategy.")

    def shared(self, state: ServerState) -> Tensors:
        """What each site's `LocalRule` gets."""
        return {}

    def zero_extra(self) -> Tensors:
        """Zeros with the names and shapes of what a `LocalRule` may return."""
        return {}

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        """A pure function: it changes neither argument, nor the strategy."""
        return ServerState(state.weights | total.mean, state.memory)


def mistake_in(state: object, before: Tensors) -> str | None:
    """Why this cannot be the state that follows the weights `before`, if it cannot."""
    if not isinstance(state, ServerState):
        return f"must return a ServerState, not a {type(state).__name__}"
    for part, tensors in vars(state).items():
        if not isinstance(tensors, dict) or not all(
            isinstance(name, str) and isinstance(value, Tensor) for name, value in tensors.items()
        ):
            return f"must return its {part} as a dict of torch tensors by name"
    if odd := state.weights.keys() ^ before.keys():
        return f"must return all of state.weights and no others, but differs in {min(odd)}"
    if odd := {name for name in before if state.weights[name].shape != before[name].shape}:
        return f"changed the shape of {min(odd)}"
    return None
