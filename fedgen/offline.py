"""Switches off what Flower and Ray would send to the outside."""

import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SILENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def silence_telemetry() -> None:
    """Must run before Flower is imported, which reads its switches once."""
    os.environ.update(_SILENT)


def ray_home(folder: Path) -> dict[str, str]:
    """Make `folder` a home in which Ray stays quiet, and return the variables that select it.

    Even with its usage report off, Ray probes cloud metadata addresses unless it finds
    `~/ray_bootstrap_config.yaml`. A stand-in home keeps that file out of the user's.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {"HOME": str(folder), "USERPROFILE": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the processes that start inside the block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
