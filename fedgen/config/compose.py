"""From `KEY=VALUE` arguments to checked settings. Hydra composes the groups in `conf/`."""

import copy
import difflib
import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from fedgen.config.adapt import adapt, default_choices
from fedgen.config.columns_file import read_columns_file
from fedgen.config.location import CONF
from fedgen.config.overrides import Override, expand_sweep
from fedgen.config.private import check_private, private_defaults
from fedgen.config.settings import ROLES, Settings, parse
from fedgen.errors import FedgenError
from fedgen.registry import MODELS

Tree = dict[str, Any]

# Lets an experiment give a value for each set-up: ${fedgen.pick:${partition.name},{shard:135},95}
OmegaConf.register_new_resolver(
    "fedgen.pick", lambda key, choices, otherwise: choices.get(key, otherwise), replace=True
)


def compose(arguments: Sequence[str]) -> Settings:
    return _settings([Override.read(argument) for argument in arguments])


def compose_sweep(arguments: Sequence[str]) -> list[Settings]:
    """Every job of a sweep, each with a folder under `output_dir` named after what it varies."""
    root = _fresh_folder()
    jobs = []
    for number, (overrides, varied) in enumerate(expand_sweep(arguments)):
        settings = _settings([Override("output_dir", str(root)), *overrides])
        label = re.sub(r"[^\w.=,-]+", "_", ",".join(map(str, varied)))[:100]
        folder = settings.output_dir / f"{number}_{label}".rstrip("_")
        jobs.append(settings.model_copy(update={"output_dir": folder}))
    return jobs


def _settings(overrides: list[Override]) -> Settings:
    groups = {folder.name for folder in CONF.iterdir() if folder.is_dir()}
    choices = {o.key: _checked_choice(o) for o in overrides if o.key in groups}
    values = [o for o in overrides if o.key not in groups]
    values.sort(key=lambda o: o.key != "data.columns")  # A single column's keys go on top of it.
    if choices.get("runtime") == "superlink" and "experiment" not in choices:
        choices.setdefault("data", "table")  # Real sites serve their own files.

    # The data decide which partition and models suit, so they are composed first.
    tree = _compose_groups(choices)
    for override in values:
        if override.key.startswith("data."):
            _assign(tree, override)
    tree = _compose_groups(default_choices(tree, {o.key for o in values}) | choices)
    _restore_model_options(tree, choices)
    for override in values:
        _assign(tree, override)

    explicit = frozenset(override.key for override in overrides)
    tree["output_dir"] = tree["output_dir"] or _fresh_folder()
    is_private = tree["privacy"]["name"] == "dp"
    private = private_defaults(tree, explicit) if is_private else {}
    for key, value in private.items():
        _place(tree, key, value)
    typed = {"explicit": explicit, "experiment": choices.get("experiment")}
    settings = parse(Settings, adapt(tree, explicit, private.keys()) | typed)
    if is_private:
        check_private(settings)
    return settings


def _restore_model_options(tree: Tree, choices: dict[str, str]) -> None:
    """An experiment's options are for its own model, and not for one that the user put there."""
    for role in ROLES:
        if "experiment" in choices and "model" in tree[role] and role in choices:
            usual = _compose_groups({"experiment": choices["experiment"]})[role]["name"]
            if tree[role]["name"] != usual:
                tree[role]["model"] = _compose_groups({role: choices[role]})[role].get("model", {})


def _fresh_folder() -> Path:
    return Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}")


def _checked_choice(override: Override) -> str:
    known = sorted(file.stem for file in (CONF / override.key).glob("[!_]*.yaml"))
    if override.key in ROLES:
        known += sorted(MODELS[override.key].plug_ins.keys() - set(known))
    choice = str(override.value())
    if choice not in known:
        raise FedgenError(f"{override}: no such choice. Choose from: {', '.join(known)}.")
    return choice


def _compose_groups(choices: dict[str, str]) -> Tree:
    return copy.deepcopy(_composed(tuple(choices.items())))


@cache  # Hydra takes a tenth of a second, and a sweep asks for the same groups again and again.
def _composed(chosen: tuple[tuple[str, str], ...]) -> Tree:
    choices = dict(chosen)
    outside = {
        role: kind
        for role, kind in choices.items()
        if role in ROLES and not (CONF / role / f"{kind}.yaml").exists()
    }
    choices = choices | dict.fromkeys(outside, "_base")
    # The caller may be a Hydra application itself, and Hydra allows one at a time.
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("config", [f"{group}={name}" for group, name in choices.items()])
    finally:
        GlobalHydra.instance().hydra = callers
    OmegaConf.set_struct(config, False)
    for role, kind in outside.items():
        defaults = OmegaConf.load(MODELS[role].defaults_file(kind))
        config[role] = OmegaConf.merge(config[role], defaults)
        config[role].name = kind
    tree = OmegaConf.to_container(config, resolve=True)
    assert isinstance(tree, dict)
    return {str(key): value for key, value in tree.items()}


def _assign(tree: Tree, override: Override) -> None:
    """Set one key that `conf/` declares. Users' text never meets OmegaConf's interpolation."""
    *parents, leaf = override.key.split(".")
    is_column = override.key.startswith("data.columns.") and "columns" in tree["data"]
    if not is_column and override.key not in set(_leaves(tree)):
        raise FedgenError(_unknown_key(tree, override.key))
    if leaf in ("name", "modality") and len(parents) == 1:
        raise FedgenError(f"{override.key} cannot be set. Choose with {parents[0]}=NAME.")
    _place(tree, override.key, override.value())
    if isinstance(path := tree["data"].get("columns"), str):
        # Inlined, so that `config.yaml` pins it and sites need not have the file.
        tree["data"]["columns"] = read_columns_file(Path(path))


def _place(tree: Tree, key: str, value: object) -> None:
    *parents, leaf = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[leaf] = value


def _leaves(tree: Tree, prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        if isinstance(value, dict) and key != "columns":
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def _unknown_key(tree: Tree, key: str) -> str:
    group = key.split(".")[0]
    section = tree.get(group)
    has_name = isinstance(section, dict) and "name" in section
    scope = f" with {group}={tree[group]['name']}" if has_name else ""
    close = difflib.get_close_matches(key, [*tree, "experiment", *_leaves(tree)], n=1, cutoff=0.8)
    if close:
        return f"There is no setting {key}{scope}. Did you mean {close[0]}?"
    known = section if isinstance(section, dict) else tree
    return f"There is no setting {key}{scope}. There are: {', '.join(known)}."
