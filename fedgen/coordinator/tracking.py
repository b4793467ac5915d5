"""Tells TensorBoard, MLflow and a program's callback of each round."""

import importlib.util
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from filelock import FileLock

from fedgen.config.settings import Settings
from fedgen.config.tree import leaves
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.runs.folder import RunFolder

Callback = Callable[[dict[str, Any]], object]
_callback: ContextVar[Callback | None] = ContextVar("callback", default=None)


class Tracker:
    """`tracker=none`."""

    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        pass

    def log(self, values: dict[str, float], step: int) -> None:
        pass

    def close(self, *, finished: bool) -> None:
        pass


class TensorBoard(Tracker):
    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(folder.path / "tensorboard")

    def log(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def close(self, *, finished: bool) -> None:
        self._writer.close()


class MLflow(Tracker):
    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        # MLflow reads the first as it is imported. Its own retries would stall a round for minutes.
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        from mlflow import MlflowClient

        tracker = settings.tracker
        root = folder.path.parent if tracker.in_sweep else folder.path
        address = tracker.address or os.environ.get("MLFLOW_TRACKING_URI")
        # A launcher's jobs must not make the database or the experiment at once.
        with FileLock(root / ".mlflow.lock"):
            self._client = MlflowClient(address or f"sqlite:///{root / 'mlflow.db'}")
            found = self._client.get_experiment_by_name(tracker.experiment)
            name = tracker.experiment
            experiment = found.experiment_id if found else self._client.create_experiment(name)
        resumed = self._client.search_runs([experiment], f"tags.fedgen_run = '{folder.key()}'")
        self._run = resumed[0].info.run_id if resumed else self._begin(experiment, settings, folder)

    def log(self, values: dict[str, float], step: int) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self._client.log_batch(self._run, [Metric(k, v, now, step) for k, v in values.items()])

    def close(self, *, finished: bool) -> None:
        self._client.set_terminated(self._run, "FINISHED" if finished else "FAILED")

    def _begin(self, experiment: str, settings: Settings, folder: RunFolder) -> str:
        from mlflow.entities import Param

        tags = {"fedgen_run": folder.key()}
        run = self._client.create_run(experiment, tags=tags, run_name=folder.path.name).info.run_id
        values = leaves(settings.model_dump(mode="json", exclude={"tracker"}))
        self._client.log_batch(run, params=[Param(k, str(v)[:500]) for k, v in values.items()])
        return run


_TRACKERS = {"none": Tracker, "tensorboard": TensorBoard, "mlflow": MLflow}


class Watchers:
    """A tracker that fails gives a warning, and never costs a round."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._callback = tracker, _callback.get()

    def round_ended(self, line: dict[str, Any]) -> None:
        figures = {f"{line['stage']}/{key}": value for key, value in line.items() if key != "round"}
        with _only_warning():
            self._tracker.log(_numbers(figures), line["round"])
        if self._callback is not None:
            self._callback(line)

    def scored(self, metrics: dict[str, Any]) -> None:
        # Sites' names may hold characters that a tracker refuses.
        shared = {key: value for key, value in metrics.items() if not key.startswith("site.")}
        with _only_warning():
            self._tracker.log(_numbers(shared), 0)


def check_tracker(settings: Settings) -> None:
    if (name := settings.tracker.name) != "none" and importlib.util.find_spec(name) is None:
        raise FedgenError(f"tracker={name} needs an extra. Run: pip install 'fedgen[{name}]'")


@contextmanager
def watching(settings: Settings, folder: RunFolder) -> Iterator[Watchers]:
    check_tracker(settings)
    try:
        tracker = _TRACKERS[settings.tracker.name](settings, folder)
    except Exception as error:  # Each library has errors of its own.
        cause = str(error).partition("\n")[0]
        raise FedgenError(f"tracker={settings.tracker.name} cannot start: {cause}") from error
    try:
        yield Watchers(tracker)
    finally:
        with _only_warning():
            tracker.close(finished=folder.is_finished)


@contextmanager
def calling(callback: Callback | None) -> Iterator[None]:
    """The run inside the block calls it after each round."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("The tracker failed, and the run goes on: %s", error)


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {key: float(value) for key, value in values.items() if isinstance(value, int | float)}
