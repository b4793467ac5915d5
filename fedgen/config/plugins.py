"""Models that other installed packages offer, through the `fedgen.models` entry point."""

import importlib.util
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from fedgen.errors import FedgenError


@cache
def plugins() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="fedgen.models")}


def plugin_defaults(kind: str) -> Path:
    """The YAML file beside the model's module."""
    module = plugins()[kind].module
    spec = importlib.util.find_spec(module)
    path = Path(spec.origin).with_suffix(".yaml") if spec and spec.origin else None
    if path is None or not path.is_file():
        raise FedgenError(
            f"The model {kind} needs its module {module}, and a .yaml file beside it."
        )
    return path
