"""Starts the two apps on the runtime that the settings choose."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fedgen.config.settings import Settings
from fedgen.coordinator.app import app as server_app
from fedgen.coordinator.preflight import preflight
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.report.scores import log_scores
from fedgen.report.sweep import write_sweep_report
from fedgen.runs.folder import RunFolder
from fedgen.runtimes.deploy.bundle import with_bundle_sites
from fedgen.runtimes.grid import SimulatedGrid, server_context
from fedgen.runtimes.local import LocalGrid
from fedgen.site.app import app as client_app
from fedgen.site.node import forget_data


def start(settings: Settings) -> RunFolder:
    folder = RunFolder(settings.output_dir)
    folder.start(_checked(settings), requested=settings)
    _execute(folder)
    return folder


def resume(path: Path) -> RunFolder:
    folder = RunFolder(path.expanduser().absolute())
    folder.key()
    if folder.is_finished:
        raise FedgenError(f"{path} is finished, so there is nothing to resume.")
    _execute(folder)
    return folder


def sweep(jobs: Sequence[Settings]) -> None:
    """Run again, a sweep skips its finished jobs and resumes the one that was interrupted."""
    folders = [RunFolder(job.output_dir) for job in jobs]
    if (root := RunFolder(folders[0].path.parent)).is_started:
        raise FedgenError(f"{root.path} holds one run. A sweep needs its own folder.")
    for job, folder in zip(jobs, folders, strict=True):
        folder.check_same_job(job)
    checked = [
        job if f.has_progress else _checked(job) for job, f in zip(jobs, folders, strict=True)
    ]
    for number, (job, folder) in enumerate(zip(jobs, folders, strict=True)):
        done = " is finished already" if folder.is_finished else ""
        log.info("Job %d of %d: %s%s", number + 1, len(jobs), folder.path.name, done)
        if not folder.has_progress:
            folder.start(checked[number], requested=job)
        if not folder.is_finished:
            _execute(folder)
    log.info("Report: %s", write_sweep_report(root.path))


def _checked(settings: Settings) -> Settings:
    is_deployed = settings.runtime.name == "superlink"
    return preflight(with_bundle_sites(settings) if is_deployed else settings)


def _execute(folder: RunFolder) -> None:
    if folder.settings().runtime.name == "superlink":
        from fedgen.runtimes.deploy.submit import submit  # Flower's command line is slow to import.

        submit(folder)
    else:
        _simulate(folder)
    log_scores(folder.metrics())
    log.info("Report: %s", folder.report)


def _simulate(folder: RunFolder) -> None:
    try:
        with _grid(folder.settings()) as grid:
            server_app(grid, server_context({"run-folder": str(folder.path)}))
    finally:
        forget_data()


def _grid(settings: Settings) -> AbstractContextManager[SimulatedGrid]:
    clients = settings.partition.num_clients or 1
    if settings.runtime.name == "local":
        return nullcontext(LocalGrid(client_app, clients))
    from fedgen.runtimes.ray_pool import ray_grid  # Ray takes a second to import.

    return ray_grid(client_app, clients, settings)
