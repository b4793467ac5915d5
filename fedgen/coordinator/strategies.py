"""The strategy that a stage names: a built-in, a plug-in, or one of Flower's."""

from fedgen.config.settings import StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.strategy import Strategy
from fedgen.registry import STRATEGIES


def strategy_type(stage: StageSettings) -> type[Strategy]:
    if stage.strategy.is_flowers:
        from fedgen.coordinator.flower_strategy import FlowerStrategy  # Few runs need it.

        return FlowerStrategy
    kind = STRATEGIES.find(name := stage.strategy.name)
    if hasattr(kind, "combine") and kind.step is Strategy.step:  # It would run as FedAvg.
        raise FedgenError(
            f"The strategy {name} defines combine, so it must derive from extend.RobustStrategy."
        )
    return kind
