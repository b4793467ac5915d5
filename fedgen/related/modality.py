"""What people and related tables supply to a run."""

from typing import TYPE_CHECKING, Any

from fedgen.learning.from_sums import FittedToSums
from fedgen.related.private.rows import PersonRows
from fedgen.related.schema import RelatedSchema
from fedgen.related.scores.glossary import MEANINGS
from fedgen.tables.modality import PrivateTableModality, TableModality

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.learning.model import Model
    from fedgen.learning.schema import Schema
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.related.synthesizer import PeopleSynthesizer
    from fedgen.report.verdict import Audit
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings
    from fedgen.site.operator import Operator


class RelatedModality(TableModality):
    """A site's files are checked, and its people settled, as for one table."""

    schema_type = RelatedSchema
    score_meanings = MEANINGS

    def agree(self, federation: "Federation") -> "Schema":
        from fedgen.related.agreement import agree

        return agree(federation)

    def opened(self, rows: Any, site: str, settings: "Settings") -> Any:
        return rows.with_site_column(settings.data.site_column, site)

    def build(self, schema: Any, model_type: "type[Model]", options: Any) -> "Model":
        from fedgen.related.model import RelatedModel
        from fedgen.related.private.model import RelatedMarginals

        is_counted = issubclass(model_type, FittedToSums)
        return (RelatedMarginals if is_counted else RelatedModel)(schema, options, model_type)

    def finish(self, generator: Any) -> None:
        from fedgen.related.calibration import match_numbers_of_children

        match_numbers_of_children(generator)

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.related.scores.scoring import audit

        return audit(generator, evaluator)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.related.scores.scoring import score

        score(generator, evaluator, findings)

    def score_round(self, generator: Any, evaluator: "Evaluator") -> dict[str, float]:
        from fedgen.related.scores.scoring import score_round

        return score_round(generator, evaluator)

    def synthesizer(self, spec: "ModelSpec", model: Any) -> "PeopleSynthesizer":
        from fedgen.related.synthesizer import PeopleSynthesizer

        return PeopleSynthesizer(spec, model)


class PrivateRelatedModality(RelatedModality, PrivateTableModality):
    def agree(self, federation: "Federation") -> "Schema":
        from fedgen.related.private.agreement import agree

        return agree(federation)

    def check_at_site(self, settings: "Settings", operator: "Operator") -> None:
        from fedgen.related.private.layout import check_keys_are_kept

        super().check_at_site(settings, operator)
        if operator.max_epsilon is not None and settings.data.name == "tables":
            check_keys_are_kept(settings.data.columns)

    def opened(self, rows: Any, site: str, settings: "Settings") -> PersonRows:
        return PersonRows.of(super().opened(rows, site, settings), settings.privacy.max_rows)

    def finish(self, generator: Any) -> None:
        """Its schema's counts are too noisy to correct anything by."""

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        return PrivateTableModality.audit(self, generator, evaluator)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.related.private.scoring import score

        score(generator, evaluator, findings)


MODALITY, PRIVATE_MODALITY = RelatedModality(), PrivateRelatedModality()
