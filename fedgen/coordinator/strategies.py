"""The strategy that a stage names: a built-in, a plug-in, or one of Flower's."""

from fedgen.config.private import is_fitted_to_sums
from fedgen.config.settings import Settings, StageSettings
from fedgen.errors import FedgenError
from fedgen.learning.strategy import Strategy, why_not_private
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


def check_strategy(settings: Settings, role: str) -> None:
    stage = settings.stage(role)
    kind = strategy_type(stage)
    kind.read_options(stage)
    if not stage.rounds or is_fitted_to_sums(stage.name) or (role == "generator" and stage.load):
        return
    kind.check(role, stage)
    if settings.is_private and (why := why_not_private(kind.local_rule)):
        name = f"{role}.strategy.name={stage.strategy.name}"
        raise FedgenError(f"privacy=dp cannot cover {name}: {why}.")
