"""Runs the jobs of a sweep. One that cannot run, or that fails, does not stop the others."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from fedgen.config.compose import Skipped
from fedgen.config.settings import Settings
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.report.sweep import write_sweep_report
from fedgen.report.trials import Trials
from fedgen.runs.folder import RunFolder
from fedgen.runs.request import describe
from fedgen.runs.sweep_folder import SweepFolder
from fedgen.runtimes.launch import checked, execute, show_result
from fedgen.warning_groups import grouped_warnings


def run_in_turn(folders: Sequence[Path]) -> None:
    for number, path in enumerate(folders, start=1):
        log.info("Job %d of %d: %s", number, len(folders), path.name)
        run_job(path)


def sweep(
    jobs: Sequence[Settings | Skipped], launch: Callable[[Sequence[Path]], None] = run_in_turn
) -> list[RunFolder]:
    """Returns the finished runs. Run again, a sweep skips those and resumes the others."""
    skipped = [job for job in jobs if isinstance(job, Skipped)]
    if not (composed := [job for job in jobs if isinstance(job, Settings)]):
        raise FedgenError(skipped[0].reason)
    root = SweepFolder(composed[0].output_dir.parent)
    root.check_is_no_run()
    composed = _in_earlier_folders(composed)
    for job in composed:
        RunFolder(job.output_dir).check_same_job(job)
    root.forget_unfinished()
    with grouped_warnings():
        prepared = [prepare(job) for job in composed]
    skipped += [job for job in prepared if isinstance(job, Skipped)]
    if len(skipped) == len(jobs):
        raise FedgenError(skipped[-1].reason)
    for skip in sorted(skipped, key=lambda job: int(job.name.partition("_")[0])):
        record_skipped(root, skip)
    if waiting := [f.path for f in prepared if isinstance(f, RunFolder) and not f.is_finished]:
        launch(waiting)
    conclude(root)
    return [folder for folder in prepared if isinstance(folder, RunFolder) and folder.is_finished]


def prepare(job: Settings) -> RunFolder | Skipped | None:
    """The job's folder, ready to be run unless it is finished. None if the job has failed."""
    folder = RunFolder(job.output_dir)
    if folder.is_finished:
        log.info("%s is finished already.", folder.path.name)
    if not folder.has_progress:
        try:
            folder.start(_with_one_tracker(checked(job)), requested=job)
        except FedgenError as error:
            return Skipped(folder.path.name, str(error))
        except Exception as error:  # The checks run a plug-in's source and partitioner.
            _record_failed(folder.path, error)
            return None
    return folder


def record_skipped(root: SweepFolder, job: Skipped) -> None:
    log.info("Skipped %s: %s", job.name, job.reason)
    root.record_unfinished(job.name, "skipped", job.reason)


def run_job(path: Path) -> None:
    folder = RunFolder(path)
    try:
        execute(folder)
        show_result(folder)
    except Exception as error:
        _record_failed(path, error)


def _record_failed(path: Path, error: Exception) -> None:
    is_known = isinstance(error, FedgenError | OSError)
    reason = str(error) if is_known else f"{type(error).__name__}: {error}"
    log.error("%s failed: %s", path.name, reason, exc_info=not is_known)
    SweepFolder(path.parent).record_unfinished(path.name, "failed", reason)


def conclude(root: SweepFolder) -> None:
    """A skipped job is no error. A failed one is, once the report is written."""
    unfinished = root.unfinished()
    failed = [job for job in unfinished if job.outcome == "failed"]
    if unfinished and not root.has_finished_run:
        raise FedgenError(f"No job finished. {(failed or unfinished)[0]}")
    log.info("Report: %s", write_sweep_report(Trials(root.path)))
    if count := len(unfinished) - len(failed):
        log.warning("%d of the jobs cannot run, and were skipped. The report says why.", count)
    if failed:
        raise FedgenError(
            f"{len(failed)} of the jobs failed, and the same command tries them again. {failed[0]}"
        )


def _with_one_tracker(job: Settings) -> Settings:
    """MLflow compares only the runs of one store, so a sweep's jobs share theirs."""
    return job.changed("tracker", in_sweep=True) if job.tracker.name == "mlflow" else job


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
