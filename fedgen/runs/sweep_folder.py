"""The folder of a sweep: a run folder a job, and a list of the jobs that gave no result."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from fedgen.errors import FedgenError
from fedgen.files import writing
from fedgen.runs.folder import RunFolder

WhyUnfinished = Literal["skipped", "failed"]


@dataclass(frozen=True)
class Unfinished:
    job: str
    outcome: WhyUnfinished
    reason: str

    def __str__(self) -> str:
        return f"{self.job} {self.outcome}: {self.reason}"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._unfinished = path / "unfinished.jsonl"

    @property
    def has_finished_run(self) -> bool:
        return any(RunFolder(path).is_finished for path in self.path.iterdir())

    def check_is_no_run(self) -> None:
        if RunFolder(self.path).is_started:
            raise FedgenError(f"{self.path} holds one run. A sweep needs its own folder.")

    def forget_unfinished(self) -> None:
        self._unfinished.unlink(missing_ok=True)

    def record_unfinished(self, job: str, outcome: WhyUnfinished, reason: str) -> None:
        """Appended in one write, since a launcher's jobs run in several processes."""
        self.path.mkdir(parents=True, exist_ok=True)
        line = json.dumps(asdict(Unfinished(job, outcome, reason))) + "\n"
        with writing(self._unfinished), self._unfinished.open("ab", buffering=0) as file:
            file.write(line.encode())

    def unfinished(self) -> list[Unfinished]:
        """Without a torn line, or a job that has since been resumed."""
        lines = self._unfinished.read_bytes().splitlines() if self._unfinished.exists() else []
        jobs = []
        for line in lines:
            with suppress(ValueError, TypeError):
                jobs.append(Unfinished(**json.loads(line)))
        return [job for job in jobs if not RunFolder(self.path / job.job).is_finished]
