"""The strategy that a stage names: a built-in, a plug-in, or one of Flower's."""

from fedgen.config.settings import StageSettings
from fedgen.learning.strategy import Strategy
from fedgen.registry import STRATEGIES


def strategy_type(stage: StageSettings) -> type[Strategy]:
    if stage.strategy.is_flowers:
        from fedgen.coordinator.flower_strategy import FlowerStrategy  # Few runs need it.

        return FlowerStrategy
    return STRATEGIES.find(stage.strategy.name)
