"""Keeps samples away from the real data that a run was trained on."""

from contextlib import suppress
from pathlib import Path

from fedgen.config.urls import url_of
from fedgen.errors import FedgenError
from fedgen.runs.folder import RunFolder


def check_destination(output: Path, model: Path) -> None:
    """A model file does not say where its data lie, but the run folder around it does."""
    if url_of(output) is not None:
        return  # Samples go only into tables without rows.
    target = output.resolve()
    for data in _data_paths(model if model.is_dir() else model.parent):
        if target == data or (target.exists() and data.exists() and target.samefile(data)):
            raise FedgenError(f"{output} is the run's real data. Give -o another name.")
        if not data.is_dir():
            continue
        # Sites pass over hidden files and folders.
        is_inside = data in target.parents and target.relative_to(data).parts[0][0] not in "._"
        is_linked = target.is_file() and any(
            path.is_file() and target.samefile(path) for path in data.glob("[!._]*")
        )
        if is_inside or is_linked:
            raise FedgenError(
                f"{output} lies among the real data in {data}, where the next run would take "
                "the samples for real. Give -o a place outside that folder."
            )
    if target.exists() and (dictionary := target.with_suffix(".site.yaml")).exists():
        raise FedgenError(
            f"{output} is a site's data, since {dictionary.name} lies beside it. "
            "Give -o another name."
        )


def _data_paths(folder: Path) -> list[Path]:
    with suppress(FedgenError, OSError):
        run = RunFolder(folder)
        data = run.settings().data
        paths = (data.path, data.test_path, *run.given_files())
        return [path.resolve() for path in paths if path is not None]
    return []
