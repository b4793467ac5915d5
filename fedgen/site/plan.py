"""What a private site fixes when a run greets it. No later message of that run may differ."""

from typing import Any

from fedgen.config.settings import ROLES, Settings, StageSettings
from fedgen.errors import Refusal
from fedgen.privacy.ledger import Ledger

# The site puts its own in their place, and they move with its bundle.
_PATHS = {"path", "test_path", "root", "backbone"}


def keep_to_plan(settings: Settings, ledger: Ledger) -> None:
    """Pins the person and how rows are read, the budget, the floors and the rounds."""
    data = settings.data.model_dump(mode="json", exclude=_PATHS | {"min_count"})
    asked = {f"data.{key}": value for key, value in data.items()}
    asked |= {f"privacy.{key}": value for key, value in settings.privacy}
    asked |= {"aggregation": settings.aggregation, "sites": settings.partition.num_clients}
    for key, value in ledger.pinned("settings", asked).items():
        if asked.get(key) != value:
            raise departure(key)

    # It rises after the greeting if another site on the roster has a higher one.
    if settings.data.min_count < ledger.pinned("min_count", settings.data.min_count):
        raise departure("data.min_count")

    # Once the schema is known, the classifier may be dropped, or the spare generator taken.
    stages = [_outline(role, getattr(settings, role)) for role in ROLES if getattr(settings, role)]
    spare = settings.spare_generator
    offered = [*stages, _outline("generator", spare)] if spare else stages
    planned = ledger.pinned("stages", offered)
    if any(stage not in planned for stage in stages):
        raise departure("a model, its strategy or its rounds")


def departure(what: str) -> Refusal:
    return Refusal(f"This message differs in {what} from the plan that the run began with.")


def _outline(role: str, stage: StageSettings) -> list[Any]:
    return [role, stage.name, stage.strategy.name, stage.rounds]
