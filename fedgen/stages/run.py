"""What every stage works with."""

from dataclasses import dataclass
from typing import Any

from fedgen.compute import seeded
from fedgen.config.settings import Settings
from fedgen.federation.rounds import Score, run_rounds
from fedgen.federation.sites import Sites
from fedgen.federation.strategies import strategy_type
from fedgen.models.base import Model, Tensors
from fedgen.models.spec import ModelSpec
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.folder import RunFolder
from fedgen.runs.model_file import load_model, save_model
from fedgen.schema.base import Schema
from fedgen.scoring.evaluator import Evaluator


@dataclass(frozen=True)
class Run:
    settings: Settings
    folder: RunFolder
    sites: Sites
    schema: Schema
    evaluator: Evaluator
    checkpoint: Checkpoint | None

    def spec(self, role: str) -> ModelSpec:
        return ModelSpec.of(self.settings.stage(role))

    def initial_model(self, role: str) -> Model:
        """The model that `load` names, or else a new one."""
        if path := self.settings.stage(role).load:
            model = load_model(path, role)[1]
        else:
            with seeded(self.settings.seed, role, "initial"):
                model = self.spec(role).build(self.schema)
        return model.to(self.evaluator.device).eval()

    def privacy_spent(self) -> dict[str, float] | None:
        if self.settings.privacy.name == "none":
            return None
        spent = max(self.sites.epsilon_spent())
        return {"epsilon_spent": spent, "delta": self.settings.privacy.budget[1]}

    def save(self, role: str, model: Model) -> None:
        spec = self.spec(role).model_copy(update={"privacy": self.privacy_spent()})
        save_model(self.folder.model(role), spec, model)

    def finished_model(self, role: str) -> Model | None:
        """What this stage stored before the run was interrupted."""
        path = self.folder.model(role)
        return load_model(path)[1].to(self.evaluator.device) if path.exists() else None

    def checkpoint_of(self, role: str) -> Checkpoint | None:
        return self.checkpoint if self.checkpoint and self.checkpoint.stage == role else None

    def federate(
        self, role: str, model: Model, score: Score, parcel: Tensors | None = None, **task: Any
    ) -> None:
        strategy = strategy_type(self.settings.stage(role).strategy.name)(self.sites, role, model)
        strategy.parcel = parcel or {}
        task["spec"] = self.spec(role).model_dump()
        run_rounds(strategy, model, task, self.folder, score, self.checkpoint_of(role))
