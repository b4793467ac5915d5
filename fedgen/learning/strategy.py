"""How the sites' training becomes the next shared model. A strategy neither samples nor sends."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from fedgen.config.settings import Section, StageSettings, StrategySettings
from fedgen.learning.examples import Batch
from fedgen.learning.model import Generator, Model
from fedgen.learning.training import Plan
from fedgen.tensors import Tensors, zeros_like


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
    # The mean by rows of the sites' weights, or of what their rules send in place of them. It
    # lacks the parts that no site trained.
    mean: Tensors
    # The sum of what their local rules returned, each weighted by its share of all sites' rows.
    extra: Tensors = field(default_factory=dict)
    # By part, in client order. Empty unless the strategy `needs_single_updates`.
    updates: dict[str, list[SiteUpdate]] = field(default_factory=dict)


class LocalRule:
    """A strategy's side at a site, for one round. Its tensors are on the model's device."""

    # Whether it writes to `memory`. A private run is then refused before it spends anything.
    keeps_memory: ClassVar[bool] = False
    # The strategy's. The site sets them before `start`.
    options: Any = None

    def __init__(
        self, settings: StrategySettings, model: Model, shared: Tensors, memory: Tensors
    ) -> None:
        self.settings = settings
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        self.shared = shared  # from the coordinator
        self.memory = memory  # from this site's last round, and kept for its next

    def start(self, model: Model) -> None:
        """Called before training, while the model has the shared weights."""

    def plan(self, plan: Plan) -> Plan:
        return plan

    def loss(self, model: Model, batch: Batch, loss: Tensor) -> Tensor:
        """Returns what a step minimises. `loss` is the model's own, as the batch's mean."""
        return loss

    @classmethod
    def changes_loss(cls) -> bool:
        return cls.loss is not LocalRule.loss

    def correct(self, parameters: Sequence[nn.Parameter]) -> None:
        """Change these parameters' gradients before a step."""

    def finish(self) -> Tensors:
        """What to send beside the model."""
        return {}

    def send(self, weights: Tensors) -> Tensors:
        """What to send in place of the trained weights. Each name begins with a weight's."""
        return weights


class Strategy:
    """By default, FedAvg. `model` shows which tensors are parameters, and is never changed.

    It and all the strategy's tensors are on the CPU, whatever the run's device.
    """

    local_rule = LocalRule
    Options: ClassVar[type[Section]] = Section
    # Secure aggregation hides them, so such a strategy cannot run under it.
    needs_single_updates: ClassVar[bool] = False
    # In a classifier's stage, the run's trained generator, if it has one.
    generator: Generator | None = None

    def __init__(self, settings: StageSettings, model: Model) -> None:
        self.settings = settings
        self.model = _on_cpu(model)
        self.options: Any = self.read_options(settings)

    @classmethod
    def check(cls, role: str, settings: StageSettings) -> None:
        """Raise `FedgenError` if it cannot train this stage. Called before the run starts."""

    @classmethod
    def read_options(cls, settings: StageSettings) -> Any:
        return settings.strategy.options(cls.Options, "strategy.")

    def shared(self, state: ServerState) -> Tensors:
        """What each site's `LocalRule` gets."""
        return {}

    def zero_extra(self) -> Tensors:
        """Zeros with the names and shapes of what a `LocalRule` may return."""
        return {}

    def zero_sent(self) -> Tensors:
        """Zeros with the names, shapes and types of what a `LocalRule` sends for the weights."""
        return zeros_like(self.model.state_dict())

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        """A pure function: it changes neither argument, nor the strategy."""
        return ServerState(state.weights | total.mean, state.memory)


def _on_cpu(model: Model) -> Model:
    """The model itself, or a copy that never takes room on its device."""
    if all(tensor.is_cpu for tensor in model.state_dict().values()):
        return model
    moved: dict[int, Tensor] = {id(buffer): buffer.cpu() for buffer in model.buffers()}
    moved |= {id(p): nn.Parameter(p.detach().cpu(), p.requires_grad) for p in model.parameters()}
    return copy.deepcopy(model, moved)


def why_not_private(rule: type[LocalRule]) -> str | None:
    """A rule's other hooks see only gradients and weights that have their noise."""
    if rule.changes_loss():
        return "its LocalRule.loss sees whole batches, so one record's effect has no bound"
    if rule.keeps_memory:
        return "a site keeps no state between rounds"
    return None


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
