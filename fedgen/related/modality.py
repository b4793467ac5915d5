"""What people and related tables supply to a run."""

from typing import TYPE_CHECKING, Any

from fedgen.modality import Modality
from fedgen.related.schema import RelatedSchema
from fedgen.related.scores.glossary import MEANINGS

if TYPE_CHECKING:
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.related.synthesizer import PeopleSynthesizer
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings


class Related(Modality):
    schema_type = RelatedSchema
    score_meanings = MEANINGS

    def agree(self, federation: "Federation") -> RelatedSchema:
        from fedgen.related.agreement import agree

        return agree(federation)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.related.scores.scoring import score

        score(generator, evaluator, findings)

    def score_round(self, generator: Any, evaluator: "Evaluator") -> dict[str, float]:
        from fedgen.related.scores.scoring import score_round

        return score_round(generator, evaluator)

    def synthesizer(self, spec: "ModelSpec", model: Any) -> "PeopleSynthesizer":
        from fedgen.related.synthesizer import PeopleSynthesizer

        return PeopleSynthesizer(spec, model)


MODALITY = Related()
