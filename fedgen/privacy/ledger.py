"""What a site has spent: one file a run, written before any reply leaves."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from fedgen.config.settings import PrivacySettings
from fedgen.errors import FedgenError, Refusal
from fedgen.files import write_atomically
from fedgen.privacy.accountant import Release
from fedgen.privacy.budget import epsilon_spent
from fedgen.runs.tensor_file import check_version

# Version 2 says what each release takes of delta.
FORMAT_VERSION = 2
# A cap on epsilon would mean nothing if a run could choose any delta.
MAX_CAPPED_DELTA = 1e-5


class Ledger:
    def __init__(self, folder: Path, run: str, privacy: PrivacySettings) -> None:
        self._path = folder / f"{run}.json"
        self._privacy = privacy
        self._epsilon, self._delta = privacy.budget
        self.spent = 0.0
        self.replies: dict[str, list[Release]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Reads the ledger, and keeps other processes from any of the site's until the end."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.parent / ".lock"):
            stored = _read(self._path) if self._path.exists() else {}
            if stored.get("delta", self._delta) != self._delta:
                raise FedgenError("privacy.delta cannot change once a run has started.")
            self.replies = {
                key: [Release(*release) for release in releases]
                for key, releases in stored.get("replies", {}).items()
            }
            self.spent = stored.get("epsilon_spent", 0.0)
            if stored.get("format_version") == 1:  # Its thresholds had half of delta.
                self.replies["thresholds"] = [Release(1.0, steps=0, delta=self._delta / 2)]
            yield

    def check_cap(self, cap: float) -> None:
        """The other runs' spending and this run's whole budget must fit."""
        if self._delta > MAX_CAPPED_DELTA:
            raise Refusal("This site has --max-epsilon, and takes no privacy.delta above 1e-5.")
        others = (path for path in self._path.parent.glob("[!.]*.json") if path != self._path)
        left = cap - sum(_read(path)["epsilon_spent"] for path in others)
        if self._epsilon > left + 1e-9:
            raise Refusal(
                f"privacy.epsilon is above the {max(0, left):.3g} that --max-epsilon leaves here."
            )

    def set_aside(self, prefix: str) -> None:
        """These replies stay charged, and their names are free again."""
        for key in [key for key in self.replies if key.startswith(prefix)]:
            self.replies.setdefault("set-aside", []).extend(self.replies.pop(key))

    def record(self, reply: str, releases: Sequence[Release]) -> None:
        """A reply that is sent again is not charged again."""
        if reply in self.replies:
            return
        recorded = (release for earlier in self.replies.values() for release in earlier)
        if (spent := epsilon_spent([*recorded, *releases], self._privacy)) > self._epsilon:
            raise FedgenError("This reply would take the run past its privacy.epsilon.")
        self.replies[reply] = list(releases)
        # An earlier release's accountant was looser, and what it has booked stays booked.
        self.spent = max(self.spent, spent)
        totals = {"epsilon_spent": self.spent, "delta": self._delta, "replies": self.replies}
        write_atomically(self._path, json.dumps({"format_version": FORMAT_VERSION} | totals))


def _read(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    check_version(path, stored["format_version"], FORMAT_VERSION)
    return stored
