"""The server's state after a round."""

from dataclasses import dataclass
from pathlib import Path

from fedgen.models.base import Tensors
from fedgen.models.tensors import prefixed, under
from fedgen.runs.tensor_file import read_tensors, write_tensors

FORMAT_VERSION = 1
_HEADER = ("stage", "round", "history_lines", "traffic")


@dataclass(frozen=True)
class Checkpoint:
    stage: str
    round: int
    history_lines: int
    traffic: dict[str, int]
    model: Tensors
    strategy: Tensors

    def save(self, path: Path) -> None:
        header = {name: getattr(self, name) for name in _HEADER}
        tensors = prefixed("model.", self.model) | prefixed("strategy.", self.strategy)
        write_tensors(path, "checkpoint", FORMAT_VERSION, header, tensors)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        header, tensors = read_tensors(path, "checkpoint", FORMAT_VERSION)
        return cls(
            **{name: header[name] for name in _HEADER},
            model=under("model.", tensors),
            strategy=under("strategy.", tensors),
        )
