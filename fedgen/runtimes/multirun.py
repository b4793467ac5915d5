"""Starts a sweep, through Hydra's launchers and sweepers only where they are asked for."""

from collections.abc import Sequence
from pathlib import Path

from fedgen.config import hydras
from fedgen.config.compose import compose_sweep
from fedgen.runs.folder import RunFolder


def multirun(arguments: Sequence[str], config_dir: Path | None) -> list[RunFolder]:
    """Returns its finished runs."""
    if hydras.may_be_set(arguments, config_dir):
        from fedgen.runtimes.hydra_sweep import sweep_with_hydra

        config = hydras.hydra_config(arguments, config_dir)
        return sweep_with_hydra(config, hydras.without_hydras(arguments), config_dir)
    jobs = compose_sweep(arguments)

    from fedgen.runtimes.sweep import sweep  # A mistake in the arguments is named sooner.

    return sweep(jobs)
