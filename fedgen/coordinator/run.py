"""What every stage works with."""

from collections.abc import Callable
from dataclasses import dataclass

from fedgen.compute import seeded
from fedgen.config.settings import Settings
from fedgen.coordinator.tracking import Watchers
from fedgen.coordinator.transport import GridTransport
from fedgen.learning.model import Model
from fedgen.learning.schema import Schema
from fedgen.learning.spec import ModelSpec
from fedgen.protocol.federation import Federation
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.folder import RunFolder
from fedgen.runs.model_file import load_model, save_model
from fedgen.scoring.evaluator import Evaluator
from fedgen.warning_groups import WarningGroups


@dataclass(frozen=True)
class Run:
    settings: Settings
    folder: RunFolder
    transport: GridTransport
    federation: Federation
    schema: Schema
    evaluator: Evaluator
    checkpoint: Checkpoint | None
    warnings: WarningGroups
    watchers: Watchers
    # What the sites have spent of their privacy budgets so far, if they have any.
    privacy_spent: Callable[[], dict[str, float] | None]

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

    def save(self, role: str, model: Model) -> None:
        facts = {"privacy": self.privacy_spent(), "people": self._people_behind(role)}
        save_model(self.folder.model(role), self.spec(role).model_copy(update=facts), model)

    def _people_behind(self, role: str) -> int | None:
        if role != "generator" or self.schema.modality == "images":
            return None
        if path := self.settings.stage(role).load:
            return load_model(path)[0].people
        return sum(client.people for client in self.federation.clients)

    def finished_model(self, role: str) -> Model | None:
        """What this stage stored before the run was interrupted."""
        path = self.folder.model(role)
        return load_model(path)[1].to(self.evaluator.device) if path.exists() else None

    def checkpoint_of(self, role: str) -> Checkpoint | None:
        return self.checkpoint if self.checkpoint and self.checkpoint.stage == role else None
