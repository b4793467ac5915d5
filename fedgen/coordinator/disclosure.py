"""A finished generator is checked for real people, and handed over only if none is found."""

from fedgen.config.settings import Settings
from fedgen.coordinator.analyses import AnalysisChecks
from fedgen.coordinator.run import Run
from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.modality import modality_for
from fedgen.progress import stage
from fedgen.report.verdict import ONLY_TABLES, no_verdicts
from fedgen.scoring.findings import Findings


def judge_generator(
    run: Run, generator: Generator, analyses: AnalysisChecks, findings: Findings
) -> None:
    """Its scores are optional, and its audit is not."""
    modality = modality_for(run.settings)
    if run.settings.evaluation.generator:
        with stage("Scoring the generator"), findings.attempt("generator.scores"):
            modality.score(generator, run.evaluator, findings)
    if "verdict.fidelity" not in findings.metrics:
        findings.metrics |= no_verdicts(_why_no_verdicts(run.settings, findings))
    analyses.judge(generator, findings)
    with stage("Checking the generator for real people"):
        findings.add_audit(modality.audit(generator, run.evaluator))


def must_withhold(settings: Settings, findings: Findings) -> bool:
    fails = findings.metrics.get("verdict.disclosure") == "fail"
    return fails and not settings.evaluation.accept_disclosure


def withheld_error(findings: Findings) -> FedgenError:
    return FedgenError(
        "The generator gives real people away, so no model file was written.\n"
        f"{findings.metrics['verdict.disclosure.reason']}\n"
        "Train with more rows, a smaller model or privacy=dp. To take this model all the same, "
        "add evaluation.accept_disclosure=true to the run, or to `fedgen resume` of its folder."
    )


def _why_no_verdicts(settings: Settings, findings: Findings) -> str:
    if settings.data.modality == "images":
        return ONLY_TABLES
    if failure := findings.metrics.get("generator.scores.reason"):
        return f"The scoring failed with {' '.join(failure.split())}"
    return "With evaluation.generator=false, the samples are not scored."
