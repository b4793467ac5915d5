"""Private. The scores of a run. A module named after a modality scores its generators."""

from typing import TYPE_CHECKING, Any, Protocol, cast

from fedgen.config.settings import Settings
from fedgen.lookup import find_module

if TYPE_CHECKING:
    from fedgen.apps.site import Site
    from fedgen.models.base import Generator
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings


class GeneratorScoring(Protocol):
    def score(self, generator: "Generator", evaluator: "Evaluator", findings: "Findings") -> None:
        """Add the finished generator's scores and its part of the report."""

    def score_round(self, generator: "Generator", evaluator: "Evaluator") -> dict[str, float]:
        """Figures for the history, under `evaluation.every`."""

    def score_at_site(self, site: "Site") -> dict[str, Any]:
        """A site's answer to an `evaluate.generator` message, if `score` sends any."""


def generator_scoring(settings: Settings) -> GeneratorScoring:
    return cast(GeneratorScoring, find_module(__name__, settings.data.modality, "kind of data"))
