"""Starts the two apps on the runtime that the settings choose."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fedgen.config.ignored import announce
from fedgen.config.settings import Settings
from fedgen.coordinator.app import app as server_app
from fedgen.coordinator.preflight import preflight
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.report.scores import log_scores
from fedgen.runs.folder import RunFolder
from fedgen.runtimes.deploy.bundle import with_bundle_sites
from fedgen.runtimes.grid import SimulatedGrid, server_context
from fedgen.runtimes.local import LocalGrid
from fedgen.site.app import app as client_app
from fedgen.site.model_query import forget_models
from fedgen.site.node import forget_data
from fedgen.warning_groups import grouped_warnings


def start(settings: Settings) -> RunFolder:
    folder = RunFolder(settings.output_dir)
    with grouped_warnings():
        folder.start(checked(settings), requested=settings)
        execute(folder)
    show_result(folder)
    return folder


def resume(path: Path, *, accept_disclosure: bool = False) -> RunFolder:
    folder = RunFolder(path.expanduser().absolute())
    folder.key()
    if folder.is_finished:
        raise FedgenError(f"{path} is finished, so there is nothing to resume.")
    if accept_disclosure:
        with folder.locked():
            folder.write_settings(folder.settings().changed("evaluation", accept_disclosure=True))
    execute(folder)
    show_result(folder)
    return folder


def checked(settings: Settings) -> Settings:
    announce(settings)
    is_deployed = settings.runtime.name == "superlink"
    return preflight(with_bundle_sites(settings) if is_deployed else settings)


def execute(folder: RunFolder) -> None:
    if folder.settings().runtime.name == "superlink":
        from fedgen.runtimes.deploy.submit import submit  # Flower's command line is slow to import.

        submit(folder)
    else:
        _simulate(folder)


def show_result(folder: RunFolder) -> None:
    log_scores(folder.metrics())
    log.info("Report: %s", folder.report)


def _simulate(folder: RunFolder) -> None:
    try:
        with _grid(folder.settings()) as grid:
            server_app(grid, server_context({"run-folder": str(folder.path)}))
    finally:
        forget_data()
        forget_models()


def _grid(settings: Settings) -> AbstractContextManager[SimulatedGrid]:
    clients = settings.partition.num_clients or 1
    if settings.runtime.name == "local":
        return nullcontext(LocalGrid(client_app, clients))
    from fedgen.runtimes.ray_pool import ray_grid  # Ray takes a second to import.

    return ray_grid(client_app, clients, settings)
