"""A user's own subclass of one of Flower's strategies, as a plug-in."""

import pickle
from functools import cache
from typing import Any

import torch
from flwr.serverapp import strategy as flower

from fedgen.config.settings import StageSettings
from fedgen.coordinator.flower_strategy import MOMENTS, FlowerStrategy, options_of
from fedgen.errors import FedgenError
from fedgen.learning.model import Model
from fedgen.learning.strategies.fedprox import Proximal
from fedgen.learning.strategy import LocalRule, RoundTotal, ServerState

_HAS_STATE = "keeps state in attributes"
# The checkpoint holds these, or each round sets them anew.
_RESTORED = (*MOMENTS, "current_arrays")


class FlowerSubclass(FlowerStrategy):
    """It may keep anything in its attributes, so one object lasts for all rounds."""

    given: Any

    def __init__(self, settings: StageSettings, model: Model) -> None:
        super().__init__(settings, model)
        self._objects: dict[str, Any] = {}

    @classmethod
    def flower_class(cls, settings: StageSettings) -> Any:
        return cls.given

    def flower_object(self, part: str) -> Any:
        if part not in self._objects:
            self._objects[part] = super().flower_object(part)
        return self._objects[part]

    def step(self, state: ServerState, total: RoundTotal) -> ServerState:
        if _HAS_STATE in state.memory and not self._objects:
            raise FedgenError(
                f"{self.given.__name__} keeps state in its attributes, which no checkpoint holds, "
                "so this run cannot be resumed. Delete its folder, and start it again."
            )
        before = [_fingerprint(self.flower_object(part)) for part in total.updates]
        state = super().step(state, total)
        if before == [_fingerprint(self.flower_object(part)) for part in total.updates]:
            return state
        return ServerState(state.weights, state.memory | {_HAS_STATE: torch.ones(())})


def _fingerprint(strategy: Any) -> object:
    """Equal only while its own attributes are. Nothing is ever unpickled."""
    kept = {k: v for k, v in vars(strategy).items() if k not in _RESTORED and not callable(v)}
    try:
        return pickle.dumps(kept)
    except (pickle.PickleError, TypeError, AttributeError):
        return object()


@cache
def as_strategy(given: type) -> type[FlowerSubclass]:
    if not (isinstance(given, type) and issubclass(given, flower.Strategy)):
        raise FedgenError(
            "plugins: give a class, and not an object, that derives from a strategy in "
            f"{flower.__name__}. Those of flwr.server.strategy are of Flower's older API."
        )
    if missing := sorted(given.__abstractmethods__):
        raise FedgenError(f"The strategy {given.__name__} must define {' and '.join(missing)}.")
    rule = Proximal if issubclass(given, flower.FedProx) else LocalRule
    members = {"given": given, "Options": options_of(given), "local_rule": rule}
    return type(given.__name__, (FlowerSubclass,), members)
