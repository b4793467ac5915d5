"""A run, from the first message to the report. A started folder continues where it stopped."""

import shutil
import time
from functools import partial

from flwr.serverapp import Grid

from fedgen.compute import threads
from fedgen.coordinator.analyses import AnalysisChecks
from fedgen.coordinator.attendance import shortfalls
from fedgen.coordinator.clients import report_clients
from fedgen.coordinator.disclosure import judge_generator, must_withhold, withheld_error
from fedgen.coordinator.downstream import train_downstream
from fedgen.coordinator.generator import train_generator
from fedgen.coordinator.joining import agree_schema, check_ledgers, join, settle_people
from fedgen.coordinator.model_size import check_model_sizes
from fedgen.coordinator.protection import protection_of
from fedgen.coordinator.resolve import resolve
from fedgen.coordinator.run import Run
from fedgen.coordinator.tracking import watching
from fedgen.coordinator.transport import GridTransport
from fedgen.errors import FedgenError
from fedgen.modality import schema_from_json
from fedgen.progress import stage
from fedgen.protocol.federation import Federation
from fedgen.report.run import write_report
from fedgen.runs.folder import SIMULATED_SITES, RunFolder
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings
from fedgen.warning_groups import grouped_warnings


def run_pipeline(grid: Grid, folder: RunFolder) -> None:
    settings = folder.settings()
    with (
        folder.locked(),
        threads(settings.runtime.threads),
        grouped_warnings() as warnings,
        watching(settings, folder) as watchers,
    ):
        if folder.is_finished:
            raise FedgenError(f"{folder.path} holds a finished run.")
        checkpoint = folder.rewind()
        warnings.by_kind |= checkpoint.warnings if checkpoint else {}
        started = time.monotonic() - sum(line.get("seconds", 0) for line in folder.history())
        transport = GridTransport(grid, settings.runtime)
        federation = Federation(transport, settings, folder.key())
        with stage("Waiting for the sites to read their data"):
            federation.clients = join(federation, transport, folder)
            if checkpoint is None:
                settle_people(federation, transport, folder)
        if checkpoint is None:
            with stage("Agreeing on the schema"):
                schema = agree_schema(federation)
        else:
            check_ledgers(federation, checkpoint)
            schema, transport.traffic = schema_from_json(checkpoint.schema), checkpoint.traffic
        rows = sum(client.rows for client in federation.clients)
        settings = resolve(federation.settings, schema, rows)
        check_model_sizes(settings, schema)
        federation.settings, federation.schema = settings, schema
        folder.write_settings(settings)
        evaluator, protection = Evaluator(federation, schema), protection_of(settings)
        run = Run(
            settings,
            folder,
            transport,
            federation,
            schema,
            evaluator,
            checkpoint,
            warnings,
            watchers,
            partial(protection.spent, federation),
        )

        findings, analyses = Findings(), AnalysisChecks(run, protection.unasked_analysis(schema))
        if checkpoint is None:
            analyses.answer_asked()
        generator = train_generator(run, protection) if settings.generator else None
        if generator is not None:
            findings.metrics |= protection.harm_to(generator)
            judge_generator(run, generator, analyses, findings)
        is_withheld, classifier = must_withhold(settings, findings), None
        if generator is not None and not is_withheld:
            run.save("generator", generator)
        if settings.downstream and not is_withheld:
            classifier = train_downstream(run, generator)
        if classifier is not None:
            with stage("Scoring the classifier"):
                evaluator.score_downstream(classifier, findings)
        with findings.attempt("run.clients"):
            report_clients(run, classifier, findings)

        findings.metrics |= {f"privacy.{k}": v for k, v in (run.privacy_spent() or {}).items()}
        findings.metrics |= {f"run.{name}": value for name, value in transport.traffic.items()}
        findings.metrics["run.aggregation"] = settings.aggregation or "plain"
        findings.metrics["run.seconds"] = round(time.monotonic() - started, 1)
        findings.metrics |= shortfalls(run)
        with stage("Writing the report"):
            split, absences = evaluator.split_table(), federation.absences
            write_report(
                folder, findings.metrics, findings.sections, split, absences, warnings.by_kind
            )
        watchers.scored(findings.metrics)
        if is_withheld:
            folder.withhold_model(findings.metrics)
            raise withheld_error(findings)
        folder.finish(findings.metrics)
        # Simulated clients' state is of use only for resuming.
        shutil.rmtree(folder.path / SIMULATED_SITES, ignore_errors=True)
