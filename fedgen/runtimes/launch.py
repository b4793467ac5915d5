"""Starts the two apps on the runtime that the settings choose."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fedgen.config.ignored import warn_of_ignored_keys
from fedgen.config.settings import Settings
from fedgen.coordinator.app import app as server_app
from fedgen.coordinator.preflight import preflight
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.report.scores import log_scores
from fedgen.report.sweep import write_sweep_report
from fedgen.runs.folder import RunFolder
from fedgen.runs.request import describe
from fedgen.runtimes.deploy.bundle import with_bundle_sites
from fedgen.runtimes.grid import SimulatedGrid, server_context
from fedgen.runtimes.local import LocalGrid
from fedgen.site.app import app as client_app
from fedgen.site.node import forget_data
from fedgen.warning_groups import grouped_warnings


def start(settings: Settings) -> RunFolder:
    folder = RunFolder(settings.output_dir)
    with grouped_warnings():
        folder.start(_checked(settings), requested=settings)
        _execute(folder)
    _show_result(folder)
    return folder


def resume(path: Path) -> RunFolder:
    folder = RunFolder(path.expanduser().absolute())
    folder.key()
    if folder.is_finished:
        raise FedgenError(f"{path} is finished, so there is nothing to resume.")
    _execute(folder)
    _show_result(folder)
    return folder


def sweep(jobs: Sequence[Settings]) -> None:
    """Run again, a sweep skips its finished jobs and resumes the one that was interrupted."""
    if (root := RunFolder(jobs[0].output_dir.parent)).is_started:
        raise FedgenError(f"{root.path} holds one run. A sweep needs its own folder.")
    jobs = _in_earlier_folders(jobs)
    folders = [RunFolder(job.output_dir) for job in jobs]
    for job, folder in zip(jobs, folders, strict=True):
        folder.check_same_job(job)
    with grouped_warnings():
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
            _show_result(folder)
    log.info("Report: %s", write_sweep_report(root.path))


def _in_earlier_folders(jobs: Sequence[Settings]) -> list[Settings]:
    """A sweep that has grown numbers its jobs anew. Those that it ran before keep their folders."""
    earlier = defaultdict[tuple[Path, str], list[Path]](list)
    for root in {job.output_dir.parent for job in jobs}:
        for folder in (RunFolder(file.parent) for file in sorted(root.glob("*/run.json"))):
            if folder.has_progress:
                earlier[root, folder.request()].append(folder.path)
    requests = [(job.output_dir.parent, describe(job)["request"]) for job in jobs]
    placed = []
    for job, request in zip(jobs, requests, strict=True):
        # Jobs that differ only in their runtime make one request, and go by their names.
        paths = earlier[request] if requests.count(request) == 1 else []
        is_moved = paths and job.output_dir not in paths
        placed.append(job.model_copy(update={"output_dir": paths[0]}) if is_moved else job)
    return placed


def _checked(settings: Settings) -> Settings:
    warn_of_ignored_keys(settings)
    is_deployed = settings.runtime.name == "superlink"
    return preflight(with_bundle_sites(settings) if is_deployed else settings)


def _execute(folder: RunFolder) -> None:
    if folder.settings().runtime.name == "superlink":
        from fedgen.runtimes.deploy.submit import submit  # Flower's command line is slow to import.

        submit(folder)
    else:
        _simulate(folder)


def _show_result(folder: RunFolder) -> None:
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
