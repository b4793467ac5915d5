"""What people and related tables supply to a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.modality import Modality, find_modality
from fedgen.related.private.rows import PersonRows
from fedgen.related.schema import RelatedSchema
from fedgen.related.scores.glossary import MEANINGS

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.data.rows import Rows
    from fedgen.learning.schema import Schema
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.related.synthesizer import PeopleSynthesizer
    from fedgen.report.verdict import Audit
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings
    from fedgen.site.operator import Operator


class Related(Modality):
    schema_type = RelatedSchema
    score_meanings = MEANINGS

    def agree(self, federation: "Federation") -> "Schema":
        from fedgen.related import agreement
        from fedgen.related.private import agreement as private

        return (private if federation.settings.is_private else agreement).agree(federation)

    def check_at_site(self, settings: "Settings", operator: "Operator") -> None:
        from fedgen.related.private.layout import check_keys_are_kept

        find_modality("tables").check_at_site(settings, operator)
        if operator.max_epsilon is not None and settings.data.name == "tables":
            check_keys_are_kept(settings.data.columns)

    def check_site_files(self, settings: "Settings", paths: list[Path]) -> None:
        find_modality("tables").check_site_files(settings, paths)

    def settle_people(self, federation: "Federation") -> "Settings | None":
        return find_modality("tables").settle_people(federation)

    def opened(self, rows: Any, site: str, settings: "Settings") -> "Rows":
        people = rows.with_site_column(settings.data.site_column, site)
        return PersonRows.of(people, settings.privacy.max_rows) if settings.is_private else people

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.related.scores.scoring import audit

        return audit(generator, evaluator)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.related.private import scoring as private
        from fedgen.related.scores import scoring

        (private if evaluator.settings.is_private else scoring).score(
            generator, evaluator, findings
        )

    def score_round(self, generator: Any, evaluator: "Evaluator") -> dict[str, float]:
        from fedgen.related.scores.scoring import score_round

        return score_round(generator, evaluator)

    def synthesizer(self, spec: "ModelSpec", model: Any) -> "PeopleSynthesizer":
        from fedgen.related.synthesizer import PeopleSynthesizer

        return PeopleSynthesizer(spec, model)


MODALITY = Related()
