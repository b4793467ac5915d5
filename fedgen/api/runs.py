"""`fedgen.run` and `fedgen.load`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class RunResult:
    path: Path
    metrics: dict[str, Any]


def run(*overrides: str) -> RunResult:
    """Run one job, as `fedgen run` does, but in this process unless `runtime=` says otherwise.

    >>> fedgen.run("data=mnist", "partition.alpha=0.1").metrics["downstream.accuracy"]
    """
    from fedgen.config.compose import compose

    settings = compose(["runtime=local", *overrides])

    from fedgen.runtimes.launch import start

    folder = start(settings)
    return RunResult(folder.path, folder.metrics())


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file, or a run folder's generator.

    A generator has `sample`, a classifier has `predict`, and both have `save`.
    """
    from fedgen.runs.model_file import load_model
    from fedgen.runs.trained import wrap

    return wrap(*load_model(Path(path).expanduser()))
