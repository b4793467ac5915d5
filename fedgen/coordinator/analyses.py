"""A run's analyses, each on the real rows and on samples. A conclusion that differs fails."""

from collections.abc import Callable
from functools import cached_property, partial

import pandas as pd

from fedgen.analysis.answering import Analysed, answer
from fedgen.analysis.asking import Ask, ask_rows, ask_sites
from fedgen.analysis.cases import read_cases
from fedgen.analysis.columns import plan_by_schema
from fedgen.analysis.comparison import side_by_side
from fedgen.analysis.formula import ModelFormula, parse_formula
from fedgen.analysis.samples import sampled_cases
from fedgen.analysis.sections import chart_of, fault_of
from fedgen.analysis.stored import basis_in_words
from fedgen.analysis.study import TermError
from fedgen.compute import derive_seed
from fedgen.config.settings import Settings
from fedgen.coordinator.run import Run
from fedgen.errors import FedgenError
from fedgen.learning.model import Generator
from fedgen.modality import find_modality
from fedgen.progress import log, stage
from fedgen.report.page import Chart, PageSection
from fedgen.report.verdict import Audit, Fault, verdicts_in
from fedgen.scoring.findings import Findings

# How often a second real sample may fail an analysis that was asked for, and one that was not.
CHANCE_IF_ASKED, CHANCE_IF_UNASKED = 0.05, 0.001
# More samples than real people keep their own error small.
_SAMPLES_A_PERSON, _MOST_SAMPLES = 4, 20_000
# Each try at the real sites costs exchanges.
_REAL_TRIES = 3
_NOTE = (
    "Real is grey and synthetic is orange. Both have the real rows' 95% interval, and each row of "
    "a forest plot has its own scale. A ≠ marks a conclusion that differs beyond chance."
)


def check_analyses(settings: Settings) -> None:
    for text in settings.evaluation.analyses:
        parse_formula(text)
        if settings.data.modality == "images" or settings.generator is None:
            raise FedgenError("evaluation.analyses needs tables, and a generator for them.")


class AnalysisChecks:
    def __init__(self, run: Run, unasked: ModelFormula | None) -> None:
        self._run, self._unasked = run, unasked
        self._real: dict[str, Analysed] = {}

    def answer_asked(self) -> None:
        """Before training, so that an analysis which the real rows refuse costs no rounds."""
        for text in self._run.settings.evaluation.analyses:
            try:
                with stage("Analysing the real rows"):
                    self._real[text] = self._on_real_rows(parse_formula(text))
            except FedgenError as error:
                raise FedgenError(f"evaluation.analyses, {text!r}: {error}") from None

    def judge(self, generator: Generator, findings: Findings) -> None:
        texts, unasked = self._run.settings.evaluation.analyses, self._unasked
        if not texts and unasked is None:
            return
        with stage("Comparing analyses"), findings.attempt("generator.differing_analyses"):
            samples = self._draw(generator)
            results = [self._judge_asked(text, samples) for text in texts]
            results += [self._judge_unasked(unasked, samples)] if unasked else []
            _record(results, findings)

    @cached_property
    def _ask_real(self) -> Ask:
        if (split := self._run.evaluator.split) is None:
            return ask_sites(self._run.federation)
        rows = split.pooled().train
        return ask_rows(lambda study: [read_cases(study, rows)])

    def _on_real_rows(self, formula: ModelFormula, *, is_robust: bool = False) -> Analysed:
        study = plan_by_schema(formula, self._run.schema)
        return answer(study, self._ask_real, self._run.federation.min_count, is_robust=is_robust)

    def _draw(self, generator: Generator) -> Ask:
        run = self._run
        people = sum(client.people for client in run.federation.clients)
        count = run.settings.evaluation.samples or min(_SAMPLES_A_PERSON * people, _MOST_SAMPLES)
        model = find_modality(run.schema.modality).synthesizer(run.spec("generator"), generator)
        samples = model.sample(count, seed=derive_seed(run.settings.seed, "analyses"))
        return ask_rows(partial(sampled_cases, samples, run.settings.data.site_column))

    def _judge_asked(self, text: str, samples: Ask) -> tuple[Chart | str, Fault | None]:
        real = self._real.get(text) or self._on_real_rows(parse_formula(text))
        try:
            synthetic = answer(real.study, samples, 1).table
        except FedgenError as error:
            said = f"The synthetic rows cannot answer {text!r}: {error}"
            return said, Fault("fail", 1.0, " ".join(said.split()))
        return _compared(text, repr(text), real, synthetic, CHANCE_IF_ASKED)

    def _judge_unasked(
        self, formula: ModelFormula, samples: Ask
    ) -> tuple[Chart | str, Fault | None]:
        """Nobody asked for it, so what cannot be computed is no fault."""
        title = f"the regression of {formula.outcomes[0].column} on the other columns"

        def on_samples(tried: ModelFormula) -> Analysed:
            return answer(plan_by_schema(tried, self._run.schema), samples, 1)

        try:
            # Samples show most unfit columns without an exchange.
            formula, _ = _without_unfit_columns(formula, on_samples, len(formula.terms))
            on_real = partial(self._on_real_rows, is_robust=True)
            _, real = _without_unfit_columns(formula, on_real, _REAL_TRIES)
            synthetic = answer(real.study, samples, 1, is_robust=True).table
        except FedgenError as error:
            said = f"This run does not compare {title}. {str(error).splitlines()[0]}"
            log.info("%s", said)
            return said, None
        return _compared(title[0].upper() + title[1:], title, real, synthetic, CHANCE_IF_UNASKED)


def _without_unfit_columns(
    formula: ModelFormula, fit: Callable[[ModelFormula], Analysed], tries: int
) -> tuple[ModelFormula, Analysed]:
    for _ in range(tries - 1):
        try:
            return formula, fit(formula)
        except TermError as error:
            terms = tuple(term for term in formula.terms if term[0].column not in error.columns)
            if len(terms) in (0, len(formula.terms)):
                raise
            formula = formula._replace(terms=terms)
    return formula, fit(formula)


def _compared(
    heading: str, name: str, real: Analysed, synthetic: pd.DataFrame, chance: float
) -> tuple[Chart, Fault | None]:
    method = real.study.method
    compared = side_by_side(method, real.table, synthetic, chance)
    chart = chart_of(method, heading, compared, basis_in_words(real.table))
    return chart, fault_of(method, name, compared)


def _record(results: list[tuple[Chart | str, Fault | None]], findings: Findings) -> None:
    charts = [shown for shown, _ in results if isinstance(shown, Chart)]
    remarks = [shown for shown, _ in results if isinstance(shown, str)]
    faults = tuple(fault for _, fault in results if fault)
    note = " ".join([_NOTE, *remarks] if charts else remarks)
    findings.sections.insert(0, PageSection("Analyses", note, charts=charts, has_large_charts=True))
    count = len(faults) if charts or faults else None
    findings.record("generator.differing_analyses", count, note)
    tested = "No conclusion of the analyses differs beyond chance." if charts else None
    verdict = verdicts_in(findings.metrics)["fidelity"].with_audit(Audit(faults, tested))
    findings.metrics |= verdict.metrics("fidelity")
