"""The strategy that a stage names: a built-in, a plug-in, or one of Flower's."""

from fedgen.config.private import is_fitted_to_sums
from fedgen.config.settings import ROLES, Settings, StageSettings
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


def check_strategy(settings: Settings, role: str) -> None:
    stage = settings.stage(role)
    kind = strategy_type(stage)
    kind.read_options(stage)
    if role in stepping_roles(settings):
        kind.check(role, stage)


def stepping_roles(settings: Settings) -> list[str]:
    """Those whose models the run trains by a strategy."""
    stages = {role: settings.stage(role) for role in ROLES if getattr(settings, role)}
    if settings.generator and settings.generator.load:
        del stages["generator"]
    return [role for role, s in stages.items() if s.rounds and not is_fitted_to_sums(s.name)]
