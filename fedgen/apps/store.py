"""What a client keeps between rounds, on its own disk: `context.state` dies with the process."""

from pathlib import Path

from fedgen.models.base import Tensors
from fedgen.runs.tensor_file import read_tensors, write_tensors

FORMAT_VERSION = 1


class SiteStore:
    """Keyed by name and round, so that a repeated round starts from what it started from before."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def before(self, name: str, number: int) -> Tensors:
        """What was saved in the latest round before `number`, or nothing."""
        earlier = [saved for saved in self._rounds(name) if saved < number]
        if not earlier:
            return {}
        return read_tensors(self._path(name, earlier[-1]), "client state", FORMAT_VERSION)[1]

    def save(self, name: str, number: int, tensors: Tensors) -> None:
        write_tensors(self._path(name, number), "client state", FORMAT_VERSION, {}, tensors)
        # The server may yet repeat this round, so the state before it stays too.
        for stale in [saved for saved in self._rounds(name) if saved < number][:-1]:
            self._path(name, stale).unlink()

    def _rounds(self, name: str) -> list[int]:
        files = self.folder.glob(f"{name}-*.safetensors")
        return sorted(int(file.stem.rpartition("-")[2]) for file in files)

    def _path(self, name: str, number: int) -> Path:
        return self.folder / f"{name}-{number}.safetensors"
