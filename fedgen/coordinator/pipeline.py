"""A run, from the first message to the report. A started folder continues where it stopped."""

import math
import shutil
import time

from flwr.serverapp import Grid

from fedgen.compute import threads
from fedgen.config.settings import ROLES, Settings
from fedgen.coordinator.downstream import train_downstream
from fedgen.coordinator.generator import train_generator
from fedgen.coordinator.joining import agree_schema, check_ledgers, greet
from fedgen.coordinator.run import Run
from fedgen.coordinator.transport import GridTransport
from fedgen.errors import FedgenError
from fedgen.learning.spec import ModelSpec
from fedgen.modality import find_modality, schema_from_json
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.report.run import write_report
from fedgen.runs.folder import SIMULATED_SITES, RunFolder
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings

_MAX_DEFAULT_EPOCHS = 10


def run_pipeline(grid: Grid, folder: RunFolder) -> None:
    settings = folder.settings()
    with folder.locked(), threads(settings.runtime.threads):
        if folder.is_finished:
            raise FedgenError(f"{folder.path} holds a finished run.")
        checkpoint = folder.rewind()
        started = time.monotonic() - sum(line.get("seconds", 0) for line in folder.history())
        transport, count = (
            GridTransport(grid, settings.runtime),
            settings.partition.num_clients or 1,
        )
        federation = Federation(transport, settings, folder.key())
        federation.clients = greet(federation, transport.wait_for_nodes(count), count)
        settings = _with_epochs(settings, sum(client.rows for client in federation.clients))
        federation.settings = settings
        if checkpoint is None:
            schema = agree_schema(federation)
        else:
            check_ledgers(federation, checkpoint)
            schema, transport.traffic = schema_from_json(checkpoint.schema), checkpoint.traffic
        federation.schema = schema
        if settings.generator and settings.downstream and not schema.labels:
            log.warning(
                "data.target=%s has no classes, so no classifier is trained.", settings.data.target
            )
            federation.settings = settings = settings.model_copy(update={"downstream": None})
        folder.write_settings(settings)
        evaluator = Evaluator(federation, schema)
        run = Run(settings, folder, transport, federation, schema, evaluator, checkpoint)

        findings = Findings()
        generator = train_generator(run) if settings.generator else None
        if generator is not None and settings.evaluation.generator:
            with findings.attempt("generator.scores"):
                find_modality(schema.modality).score(generator, evaluator, findings)
        if settings.downstream:
            classifier = train_downstream(run, generator)
            evaluator.score_downstream(classifier, findings)

        findings.metrics |= {f"privacy.{k}": v for k, v in (run.privacy_spent() or {}).items()}
        findings.metrics |= {f"run.{name}": value for name, value in transport.traffic.items()}
        findings.metrics["run.seconds"] = round(time.monotonic() - started, 1)
        split = evaluator.split_table()
        write_report(folder, findings.metrics, findings.sections, split, federation.absences)
        folder.finish(findings.metrics)
        # Simulated clients' state is of use only for resuming.
        shutil.rmtree(folder.path / SIMULATED_SITES, ignore_errors=True)


def _with_epochs(settings: Settings, rows: int) -> Settings:
    for role in ROLES:
        stage = getattr(settings, role)
        if stage is not None and stage.local_epochs is None:
            epochs = math.ceil(ModelSpec.of(stage).model_type.examples_per_round / rows)
            most = 1 if stage.strategy.name == "fedsgd" else _MAX_DEFAULT_EPOCHS
            settings = settings.changed(role, local_epochs=min(epochs, most))
    return settings
