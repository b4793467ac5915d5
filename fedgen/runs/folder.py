"""The folder of one run. `metrics.json` is written last, and marks the run as finished."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from fedgen.config.settings import ROLES, Settings, parse
from fedgen.errors import FedgenError
from fedgen.files import write_atomically, writing
from fedgen.progress import log
from fedgen.runs import request
from fedgen.runs.checkpoint import Checkpoint
from fedgen.runs.migrations import current_settings
from fedgen.runs.tensor_file import check_version

FORMAT_VERSION = 1
# Where simulated clients keep their state while the run lasts.
SIMULATED_SITES = ".fedgen-sites"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.clients = path / "clients.csv"
        self._identity = path / "run.json"
        self._config = path / "config.yaml"
        self._history = path / "history.jsonl"
        self._checkpoint = path / "checkpoint.safetensors"
        self._metrics = path / "metrics.json"

    @property
    def is_started(self) -> bool:
        return self._identity.exists()

    @property
    def is_finished(self) -> bool:
        return self.has_metrics and not self.is_withheld

    @property
    def has_metrics(self) -> bool:
        return self._metrics.exists()

    @property
    def is_withheld(self) -> bool:
        """Whether the run ended without its model, since that failed the disclosure verdict."""
        return self.is_started and self._read_identity().get("withheld", False)

    @property
    def has_progress(self) -> bool:
        return self.has_metrics or self._checkpoint.exists()

    def check_same_job(self, requested: Settings) -> None:
        if not self.has_progress:
            return
        if self.request() == request.describe(requested)["request"]:
            return
        if not request.is_same_command(requested, self._read_identity(), self.settings()):
            raise FedgenError(
                f"{self.path} holds a run with other settings. Choose another output_dir."
            )
        log.warning("%s keeps the settings that it began with, which are not today's.", self.path)

    def check_unused(self) -> None:
        """A run that failed before its first round has nothing to lose, and may be replaced."""
        if self.is_finished:
            raise FedgenError(f"{self.path} holds a finished run. Choose another output_dir.")
        if self.has_progress:
            raise FedgenError(
                f"{self.path} holds an unfinished run. Continue it with `fedgen resume`, "
                "or choose another output_dir."
            )
        names = (self._config, self._history, self.report, self.clients, *map(self.model, ROLES))
        if not self.is_started and (taken := [path for path in names if path.exists()]):
            raise FedgenError(f"{taken[0]} would be overwritten. Choose another output_dir.")

    def start(self, settings: Settings, *, requested: Settings) -> None:
        self.check_unused()
        with self.locked():
            for role in ROLES:
                self.model(role).unlink(missing_ok=True)
            identity = {"format_version": FORMAT_VERSION, "key": uuid.uuid4().hex}
            write_atomically(self._identity, json.dumps(identity | request.describe(requested)))
            self.write_settings(settings)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path / ".lock", blocking=False):
                yield
        except Timeout:
            raise FedgenError(f"Another run is writing to {self.path}.") from None

    def key(self) -> str:
        """Names this run at the sites, and stays the same when it is resumed."""
        return self._read_identity()["key"]

    def request(self) -> str:
        """A digest of the settings that were asked for."""
        return self._read_identity()["request"]

    def typed_keys(self) -> list[str]:
        return self._read_identity().get("typed", [])

    def experiment(self) -> str | None:
        return self._read_identity().get("experiment")

    def sites(self) -> list[dict[str, Any]]:
        """As they last greeted. Empty before the first greeting, and in the oldest folders."""
        return self._read_identity().get("sites", [])

    def record_sites(self, sites: list[dict[str, Any]]) -> None:
        self._record(sites=sites)

    def given_files(self) -> list[Path]:
        """What Python's `sites=` named. The settings name only copies of them."""
        return list(map(Path, self._read_identity().get("given_files", [])))

    def record_given_files(self, paths: list[Path]) -> None:
        self._record(given_files=list(map(str, paths)))

    def _record(self, **fields: Any) -> None:
        write_atomically(self._identity, json.dumps(self._read_identity() | fields))

    def _read_identity(self) -> dict[str, Any]:
        if not self.is_started:
            raise FedgenError(f"{self.path} is not a run folder: it has no run.json.")
        identity = _mapping(self._identity, self._identity.read_bytes())
        check_version(self.path, identity.get("format_version", 0), FORMAT_VERSION)
        if not identity.keys() >= {"key", "request"}:
            raise _damaged(self._identity)
        return identity

    def write_settings(self, settings: Settings) -> None:
        tree = settings.model_dump(mode="json")
        # A required key comes last, so that a file which is cut short cannot pass for an older one.
        tree["device"] = tree.pop("device")
        write_atomically(self._config, yaml.safe_dump(tree, sort_keys=False, allow_unicode=True))

    def settings(self) -> Settings:
        self.key()
        tree = _mapping(self._config, self._config.read_bytes(), yaml.safe_load)
        try:
            return parse(Settings, current_settings(tree) | {"output_dir": self.path})
        except FedgenError as error:
            raise FedgenError(
                f"{self._config} is damaged, or of a later fedgen:\n{error}"
            ) from None

    def model(self, role: str) -> Path:
        return self.path / f"{role}.safetensors"

    def append_history(self, line: dict[str, Any]) -> None:
        with writing(self._history), self._history.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def history(self) -> list[dict[str, Any]]:
        return [_mapping(self._history, line) for line in self._history_lines()]

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        replace(checkpoint, history_lines=len(self._history_lines())).save(self._checkpoint)

    def rewind(self) -> Checkpoint | None:
        """The last checkpoint, if any, with the history cut back to it."""
        checkpoint = Checkpoint.load(self._checkpoint) if self._checkpoint.exists() else None
        kept = self._history_lines()[: checkpoint.history_lines if checkpoint else 0]
        write_atomically(self._history, b"".join(kept))
        return checkpoint

    def finish(self, metrics: dict[str, Any]) -> None:
        self._write_metrics(metrics)
        if self.is_withheld:
            self._record(withheld=False)

    def withhold_model(self, metrics: dict[str, Any]) -> None:
        """The scores say why, and the run can still be resumed."""
        self._record(withheld=True)
        self.model("generator").unlink(missing_ok=True)
        self._write_metrics(metrics)

    def _write_metrics(self, metrics: dict[str, Any]) -> None:
        write_atomically(self._metrics, json.dumps(metrics, indent=2, allow_nan=False) + "\n")

    def metrics(self) -> dict[str, Any]:
        return _mapping(self._metrics, self._metrics.read_bytes())

    def _history_lines(self) -> list[bytes]:
        """Without a last line that a crash or a full disk tore off."""
        lines = self._history.read_bytes().splitlines(True) if self._history.exists() else []
        return [line for line in lines if line.endswith(b"\n")]


def _mapping(path: Path, text: bytes, read: Callable[[bytes], Any] = json.loads) -> dict[str, Any]:
    try:
        content = read(text)
    except (ValueError, yaml.YAMLError):
        raise _damaged(path) from None
    if not isinstance(content, dict):
        raise _damaged(path)
    return content


def _damaged(path: Path) -> FedgenError:
    return FedgenError(f"{path} is damaged. Restore it from a copy, or start a new run.")
