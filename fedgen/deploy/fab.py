"""The Flower app bundle that goes to every site: fedgen's code and configuration, and no more."""

from importlib.metadata import version
from pathlib import Path

import tomli_w
from flwr.cli.build import build_fab_from_files

from fedgen.config.compose import CONF

# As in pyproject.toml, which an installed wheel does not have.
FLOWER_APP = {
    "publisher": "fedgen",
    "components": {"serverapp": "fedgen.apps.server:app", "clientapp": "fedgen.apps.client:app"},
    "config": {"overrides": "", "run-folder": ""},
}


def build_fab() -> bytes:
    project = {"name": "fedgen", "version": version("fedgen")}
    manifest = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": FLOWER_APP}}})
    code = _files("fedgen", Path(__file__).parents[1], "*.py")
    files = {"pyproject.toml": manifest.encode(), **code, **_files("conf", CONF, "*.yaml")}
    return build_fab_from_files(files)[0]


def _files(name: str, folder: Path, pattern: str) -> dict[str, bytes]:
    return {
        f"{name}/{file.relative_to(folder).as_posix()}": file.read_bytes()
        for file in folder.rglob(pattern)
    }
