"""What a client keeps between rounds, on its own disk: `context.state` dies with the process."""

from pathlib import Path

from fedgen.runs.tensor_file import read_tensors, write_tensors
from fedgen.tensors import Tensors

FORMAT_VERSION = 1


class SiteStore:
    """Keyed by name and round, so that a round whose reply was lost leaves no trace."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self, name: str, number: int = 0) -> Tensors:
        """What was saved in that round, or nothing."""
        path = self._path(name, number)
        return read_tensors(path, "client state", FORMAT_VERSION)[1] if path.exists() else {}

    def save(self, name: str, tensors: Tensors, number: int = 0, *, keep: int = 0) -> None:
        """The state of round `keep` stays too, since the server may not use this round's reply."""
        write_tensors(self._path(name, number), "client state", FORMAT_VERSION, {}, tensors)
        wanted = {self._path(name, number), self._path(name, keep)}
        for stale in set(self.folder.glob(f"{name}-*.safetensors")) - wanted:
            stale.unlink()

    def _path(self, name: str, number: int) -> Path:
        return self.folder / f"{name}-{number}.safetensors"
