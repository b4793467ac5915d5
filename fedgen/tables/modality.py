"""What tables supply to a run."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedgen.data.identity import any_row_of_each
from fedgen.modality import Modality
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores.glossary import MEANINGS

if TYPE_CHECKING:
    from fedgen.config.settings import Settings
    from fedgen.data.rows import Rows
    from fedgen.learning.schema import Schema
    from fedgen.learning.spec import ModelSpec
    from fedgen.protocol.federation import Federation
    from fedgen.report.verdict import Audit
    from fedgen.runs.trained import Synthesizer
    from fedgen.scoring.evaluator import Evaluator
    from fedgen.scoring.findings import Findings
    from fedgen.site.operator import Operator


class TableModality(Modality):
    schema_type: "type[Schema]" = TableSchema
    score_meanings = MEANINGS

    def agree(self, federation: "Federation") -> "Schema":
        from fedgen.tables.agree.agreement import agree

        return agree(federation)

    def check_at_site(self, settings: "Settings", operator: "Operator") -> None:
        from fedgen.tables.site_limits import check_declarations

        check_declarations(settings, operator)

    def check_site_files(self, settings: "Settings", paths: list[Path]) -> None:
        from fedgen.tables.site_files import check_site_files

        check_site_files(settings, paths)

    def settle_people(self, federation: "Federation") -> "Settings | None":
        from fedgen.tables.agree.person import settle_people

        return settle_people(federation)

    def opened(self, rows: Any, site: str, settings: "Settings") -> "Rows":
        from fedgen.tables.person.withholding import with_site_column, without_identifiers

        return without_identifiers(with_site_column(rows, settings.data.site_column, site))

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.tables.report.audit import audit

        return audit(generator, evaluator)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.tables.report.scoring import score

        score(generator, evaluator, findings)

    def score_round(self, generator: Any, evaluator: "Evaluator") -> dict[str, float]:
        from fedgen.tables.report.scoring import score_round

        return score_round(generator, evaluator)

    def synthesizer(self, spec: "ModelSpec", model: Any) -> "Synthesizer":
        from fedgen.tables.sample.synthesizer import TableSynthesizer
        from fedgen.tables.sample.version_2_people import Version2People

        if model.schema.person is not None:
            return Version2People(spec, model)
        return TableSynthesizer(spec, model)


class PrivateTableModality(TableModality):
    def agree(self, federation: "Federation") -> "Schema":
        from fedgen.tables.agree.private import agree

        return agree(federation)

    def check_at_site(self, settings: "Settings", operator: "Operator") -> None:
        from fedgen.tables.site_limits import check_private_declarations

        check_private_declarations(settings, operator)

    def check_site_files(self, settings: "Settings", paths: list[Path]) -> None:
        from fedgen.tables.site_files import check_private_site_files

        check_private_site_files(settings, paths)

    def opened(self, rows: Any, site: str, settings: "Settings") -> "Rows":
        if rows.people is not None:  # The run learns single rows.
            rows = replace(rows.take(any_row_of_each(rows.people)), people=None)
        return super().opened(rows, site, settings)

    def audit(self, generator: Any, evaluator: "Evaluator") -> "Audit":
        from fedgen.tables.report.audit import audit_without_counts

        return audit_without_counts(evaluator.federation)

    def score(self, generator: Any, evaluator: "Evaluator", findings: "Findings") -> None:
        from fedgen.tables.report.scoring import score_privately

        score_privately(generator, evaluator, findings)


MODALITY, PRIVATE_MODALITY = TableModality(), PrivateTableModality()
