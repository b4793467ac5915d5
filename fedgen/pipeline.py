"""A run, from the first message to the report. A started folder continues where it stopped."""

import math
import shutil
import time

from flwr.serverapp import Grid

from fedgen.compute import threads
from fedgen.config.settings import ROLES, Settings
from fedgen.errors import FedgenError
from fedgen.federation.sites import Sites
from fedgen.models.spec import ModelSpec
from fedgen.progress import log
from fedgen.report.run import write_report
from fedgen.runs.folder import SIMULATED_SITES, RunFolder
from fedgen.schema import schema_from_json
from fedgen.scoring import generator_scoring
from fedgen.scoring.evaluator import Evaluator
from fedgen.scoring.findings import Findings
from fedgen.stages.agree import agree_schema
from fedgen.stages.downstream import train_downstream
from fedgen.stages.generator import train_generator
from fedgen.stages.run import Run

_MAX_DEFAULT_EPOCHS = 10


def run_pipeline(grid: Grid, folder: RunFolder) -> None:
    settings = folder.settings()
    with folder.locked(), threads(settings.runtime.threads):
        if folder.is_finished:
            raise FedgenError(f"{folder.path} holds a finished run.")
        checkpoint = folder.rewind()
        started = time.monotonic() - sum(line.get("seconds", 0) for line in folder.history())
        sites = Sites(grid, settings, folder.key())
        sites.greet(settings.partition.num_clients or 1)
        sites.settings = settings = _with_epochs(settings, sum(c.rows for c in sites.clients))
        if checkpoint is None:
            schema = agree_schema(sites)
        else:
            sites.resume(checkpoint)
            schema = schema_from_json(checkpoint.schema)
        if settings.generator and settings.downstream and not schema.labels:
            log.warning(
                "data.target=%s has no classes, so no classifier is trained.", settings.data.target
            )
            sites.settings = settings = settings.model_copy(update={"downstream": None})
        folder.write_settings(settings)
        run = Run(settings, folder, sites, schema, Evaluator(sites, schema), checkpoint)

        findings = Findings()
        generator = train_generator(run) if settings.generator else None
        if generator is not None and settings.evaluation.generator:
            with findings.attempt("generator.scores"):
                generator_scoring(settings).score(generator, run.evaluator, findings)
        if settings.downstream:
            classifier = train_downstream(run, generator)
            run.evaluator.score_downstream(classifier, findings)

        findings.metrics |= {f"privacy.{k}": v for k, v in (run.privacy_spent() or {}).items()}
        findings.metrics |= {f"run.{name}": value for name, value in sites.traffic.totals().items()}
        findings.metrics["run.seconds"] = round(time.monotonic() - started, 1)
        split = run.evaluator.split_table()
        write_report(folder, findings.metrics, findings.sections, split, sites.unanswered)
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
