"""The Flower app bundle of a run: fedgen's code and configuration. Only the coordinator runs it."""

from importlib.metadata import version
from pathlib import Path

import tomli_w

from fedgen.config.location import CONF
from fedgen.runtimes import flower

# As in pyproject.toml, which an installed wheel does not have.
FLOWER_APP = {
    "publisher": "fedgen",
    "components": {"serverapp": "fedgen.coordinator.app:app", "clientapp": "fedgen.site.app:app"},
    "config": {"overrides": "", "run-folder": ""},
}


def build_fab() -> bytes:
    project = {"name": "fedgen", "version": version("fedgen")}
    manifest = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": FLOWER_APP}}})
    code = _files("fedgen", Path(__file__).parents[2], "*.py")
    files = {"pyproject.toml": manifest.encode(), **code, **_files("conf", CONF, "*.yaml")}
    return flower.build_fab(files)


def _files(name: str, folder: Path, pattern: str) -> dict[str, bytes]:
    return {
        f"{name}/{file.relative_to(folder).as_posix()}": file.read_bytes()
        for file in folder.rglob(pattern)
    }
