"""What images supply to a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.images.schema import ImageSchema
from fedgen.images.scores.glossary import MEANINGS
from fedgen.modality import Modality

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.report.verdict import Audit
    from fedgen.runs.trained import Synthesizer
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings


class ImageModality(Modality):
    schema_type = ImageSchema
    score_meanings = MEANINGS

    def agree(self, federation: "Federation") -> ImageSchema:
        from fedgen.images.agreement import agree

        return agree(federation)

    def check_site_files(self, settings: "Settings", paths: list[Path]) -> None:
        from fedgen.images.site_files import check_site_files

        check_site_files(settings, paths)

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.images.scores.audit import audit

        return audit(generator, evaluator)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.images.scores.scoring import samples_beside_real, score

        score(generator, evaluator, findings, samples_beside_real)

    def score_round(self, generator: Any, evaluator: "Evaluator") -> dict[str, float]:
        from fedgen.images.scores.scoring import score_round

        return score_round(generator, evaluator)

    def synthesizer(self, spec: "ModelSpec", model: Any) -> "Synthesizer":
        from fedgen.images.sample import FeatureSynthesizer, ImageSynthesizer

        return (FeatureSynthesizer if model.schema.backbone else ImageSynthesizer)(spec, model)


class PrivateImageModality(ImageModality):
    def agree(self, federation: "Federation") -> ImageSchema:
        from fedgen.images.agreement import agree_privately

        return agree_privately(federation)

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.report.verdict import Audit

        return Audit()  # The sites give no exact counts.

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.images.scores.scoring import samples_alone, score

        score(generator, evaluator, findings, samples_alone)


MODALITY, PRIVATE_MODALITY = ImageModality(), PrivateImageModality()
