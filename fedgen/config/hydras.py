"""Hydra's own settings, which choose a launcher and a sweeper, and its `--cfg` and `--info`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf, open_dict

from fedgen.config.compose import compose
from fedgen.config.groups import Groups
from fedgen.config.overrides import Override
from fedgen.errors import FedgenError
from fedgen.registry import GROUPS, STRATEGIES

_INFO_PARTS = ("plugins", "searchpath", "defaults-tree", "defaults", "config")


def without_hydras(arguments: Sequence[str]) -> list[str]:
    return [argument for argument in arguments if not Override.read(argument).is_hydras]


def may_be_set(arguments: Sequence[str], config_dir: Path | None) -> bool:
    """Composing Hydra's own settings takes time, which most runs are spared."""
    return config_dir is not None or without_hydras(arguments) != list(arguments)


def hydra_config(arguments: Sequence[str], config_dir: Path | None) -> DictConfig:
    """The node `hydra` alone, with the defaults that suit fedgen's jobs."""
    groups = Groups.with_folder(config_dir)
    typed = [argument for argument in arguments if Override.read(argument).is_hydras]
    with groups.session(_first_choices(arguments, groups)) as chosen:
        config = hydra.compose("config", [*chosen, *typed], return_hydra_config=True)
        given = groups.own_keys([*chosen, *typed]) | {Override.read(a).key for a in typed}
    # Most scores are better when higher, and a job that fails must not end the search.
    for key, value in (("direction", "maximize"), ("max_failure_rate", 1.0)):
        if key in config.hydra.sweeper and f"hydra.sweeper.{key}" not in given:
            config.hydra.sweeper[key] = value
    OmegaConf.set_readonly(config.hydra, None)
    with open_dict(config):
        # fedgen keeps each job's folder and log itself.
        config.hydra.sweep.subdir, config.hydra.output_subdir = ".", None
        config.hydra.job.chdir = False
        config.hydra.job_logging = config.hydra.hydra_logging = {"version": 1, "root": None}
    return config


def config_as_yaml(
    arguments: Sequence[str], config_dir: Path | None, part: str, package: str | None
) -> str:
    """`--cfg`: the job's settings after they have adapted, Hydra's own, or all."""
    tree: Any = {}
    if part != "job":
        tree["hydra"] = OmegaConf.to_container(hydra_config(arguments, config_dir).hydra)
        del tree["hydra"]["help"], tree["hydra"]["hydra_help"]
    if part != "hydra":
        tree |= compose(without_hydras(arguments), config_dir).model_dump(mode="json")
    for key in package.split(".") if package and package != "_global_" else ():
        if not isinstance(tree, dict) or key not in tree:
            raise FedgenError(f"--package: the settings have no {package}.")
        tree = tree[key]
    text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, default_flow_style=False)
    return text.removesuffix("...\n")


def show_info(arguments: Sequence[str], config_dir: Path | None, part: str) -> None:
    """`--info`. Hydra does not see the values that were typed, so fedgen prints the settings."""
    groups = Groups.with_folder(config_dir)
    typed = [argument for argument in arguments if Override.read(argument).is_hydras]
    for shown in _INFO_PARTS if part == "all" else (part,):
        if shown == "config":
            print(config_as_yaml(arguments, config_dir, "job", None), end="")
            continue
        with groups.session(_first_choices(arguments, groups)) as chosen:
            running: Any = GlobalHydra.instance().hydra
            running.show_info(shown, "config", [*chosen, *typed])
        if shown == "plugins":
            registries = (GROUPS["generator"], STRATEGIES, GROUPS["data"], GROUPS["partition"])
            for registry in registries:
                names = ", ".join(sorted(registry.plug_ins)) or "none"
                print(f"{registry.entry_point_group}: {names}")


def _first_choices(arguments: Sequence[str], groups: Groups) -> dict[str, str]:
    """In a sweep over a group, the first choice stands for all."""
    names = groups.names()
    overrides = [override for override in map(Override.read, arguments) if override.key in names]
    return {o.key: groups.checked_choice(o.choices()[0]) for o in overrides}
