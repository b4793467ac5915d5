"""What tables and images each supply to a run."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fedgen.errors import FedgenError
from fedgen.registry import MODALITIES

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.data.rows import Rows
    from fedgen.learning.model import Generator, Model
    from fedgen.learning.schema import Schema
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.report.verdict import Audit
    from fedgen.runs.trained import Synthesizer
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings
    from fedgen.site.operator import Operator


class Modality(ABC):
    """Methods import what they need when called, so that sampling does not load the scores."""

    schema_type: "type[Schema]"
    # Each of its scores in one line, by its key in `metrics.json`.
    score_meanings: Mapping[str, str]

    @abstractmethod
    def agree(self, federation: "Federation") -> "Schema":
        """Derive the one schema from the sites' replies."""

    def check_at_site(self, settings: "Settings", operator: "Operator") -> None:  # noqa: B027
        """Raise `Refusal` for settings that would let more leave a real site than it allows."""

    def check_site_files(self, settings: "Settings", paths: list[Path]) -> None:  # noqa: B027
        """Refuse what only a look at all simulated sites' files shows, such as a copy."""

    def opened(self, rows: "Rows", site: str, settings: "Settings") -> "Rows":
        """What a site answers from. Under privacy each of its rows is all that one person adds."""
        return rows

    def settle_people(self, federation: "Federation") -> "Settings | None":
        """Stop if it is unclear who a person is. Returns new settings to open the data with."""
        return None

    def build(self, schema: Any, model_type: "type[Model]", options: Any) -> "Model":
        return model_type(schema, options)

    def finish(self, generator: "Generator") -> None:  # noqa: B027
        """Correct a trained generator by its own samples. No site is asked."""

    @abstractmethod
    def audit(self, generator: "Generator", evaluator: "Evaluator") -> "Audit":
        """Look for real people in the finished generator. It needs no holdout."""

    @abstractmethod
    def score(self, generator: "Generator", evaluator: "Evaluator", findings: "Findings") -> None:
        """Add the finished generator's scores and its sections of the report."""

    @abstractmethod
    def score_round(self, generator: "Generator", evaluator: "Evaluator") -> dict[str, float]:
        """Figures for the history, under `evaluation.every`."""

    @abstractmethod
    def synthesizer(self, spec: "ModelSpec", model: "Model") -> "Synthesizer":
        """A trained generator as users hold it."""


def find_modality(name: str) -> Modality:
    """For what a stored model needs, which is the same whether or not its run was private."""
    return _module(name).MODALITY


def modality_for(settings: "Settings") -> Modality:
    """The steps of a run. Here alone it is decided whether they are the private ones."""
    module = _module(settings.data.modality)
    return module.PRIVATE_MODALITY if settings.is_private else module.MODALITY


def _module(name: str) -> ModuleType:
    if name not in MODALITIES:
        raise FedgenError(f"Unknown kind of data {name!r}. There are: {', '.join(MODALITIES)}.")
    return importlib.import_module(f"fedgen.{name}.modality")


def schema_from_json(stored: Mapping[str, Any]) -> "Schema":
    return find_modality(stored["modality"]).schema_type.model_validate(stored)
