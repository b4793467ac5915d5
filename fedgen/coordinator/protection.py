"""What the coordinator does differently in a private run."""

from typing import Any

from fedgen.analysis.formula import ModelFormula
from fedgen.analysis.target import target_formula
from fedgen.config.settings import Settings
from fedgen.coordinator.dead_columns import dead_columns
from fedgen.coordinator.measuring import measure_and_fit
from fedgen.coordinator.rounds import FederatedTraining
from fedgen.coordinator.run import Run
from fedgen.coordinator.strategies import stepping_roles, strategy_type
from fedgen.errors import FedgenError
from fedgen.learning.from_sums import FittedToSums
from fedgen.learning.model import Generator
from fedgen.learning.schema import Schema
from fedgen.learning.strategy import why_not_private
from fedgen.protocol.federation import Federation
from fedgen.runs.folder import RunFolder
from fedgen.tables.schema import TableSchema


class Protection:
    """Without differential privacy: the sites give exact sums, and have no budget to spend."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def check(self) -> None:
        """Refuse what cannot be protected, before any process is started."""

    def aggregation(self, obstacle: str | None) -> str | None:
        """The one that is demanded, if any. `obstacle` says why the run cannot be secure."""
        return self._settings.aggregation

    def share_to_resume(self) -> float:
        """Of the real sites, the share that must be there."""
        return self._settings.runtime.quorum

    def resume_advice(self, folder: RunFolder) -> str:
        return _how_to_resume(folder) if folder.has_progress else ""

    def fit(self, run: Run, generator: FittedToSums) -> None:
        FederatedTraining(run, "generator", generator).refit()

    def unasked_analysis(self, schema: Schema) -> ModelFormula | None:
        is_scored = self._settings.evaluation.generator
        return target_formula(schema) if is_scored and isinstance(schema, TableSchema) else None

    def harm_to(self, generator: Generator) -> dict[str, Any]:
        """Metrics that say what the protection has hidden from the generator."""
        return {}

    def spent(self, federation: Federation) -> dict[str, float] | None:
        return None


class DifferentialPrivacy(Protection):
    def check(self) -> None:
        if self._settings.analysis is not None:
            raise FedgenError("An analysis takes exact sums, which privacy=dp does not allow.")
        for role in stepping_roles(self._settings):
            stage = self._settings.stage(role)
            if why := why_not_private(strategy_type(stage).local_rule):
                name = f"{role}.strategy.name={stage.strategy.name}"
                raise FedgenError(f"privacy=dp cannot cover {name}: {why}.")

    def aggregation(self, obstacle: str | None) -> str | None:
        if self._settings.privacy.noise != "shared":
            return self._settings.aggregation
        if obstacle:
            raise FedgenError(f"privacy.noise=shared needs aggregation=secure, which {obstacle}.")
        return "secure"

    def share_to_resume(self) -> float:
        return 1.0  # Each site's ledger is checked.

    def resume_advice(self, folder: RunFolder) -> str:
        return f"{_how_to_resume(folder)}\nA new run would spend the sites' privacy budget again."

    def fit(self, run: Run, generator: FittedToSums) -> None:
        measure_and_fit(run, generator)

    def unasked_analysis(self, schema: Schema) -> None:
        return None

    def harm_to(self, generator: Generator) -> dict[str, Any]:
        return dead_columns(generator)

    def spent(self, federation: Federation) -> dict[str, float]:
        delta = self._settings.privacy.budget[1]
        return {"epsilon_spent": max(federation.epsilon_spent()), "delta": delta}


def protection_of(settings: Settings) -> Protection:
    return (DifferentialPrivacy if settings.is_private else Protection)(settings)


def _how_to_resume(folder: RunFolder) -> str:
    return f"\nContinue with: fedgen resume {folder.path}"
