"""From `KEY=VALUE` arguments to checked settings."""

import difflib
import re
import uuid
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fedgen.config import plug_ins
from fedgen.config.choices import FOR_LARGE_DATA, default_choices
from fedgen.config.columns_file import read_columns_file
from fedgen.config.conflicts import check_conflicts
from fedgen.config.defaults import brought_defaults
from fedgen.config.groups import Composed, Groups
from fedgen.config.ignored import refuse_unread_keys
from fedgen.config.overrides import Override, expand_sweep
from fedgen.config.private import check_privacy
from fedgen.config.rules_file import read_rules
from fedgen.config.settings import ROLES, GeneratorSettings, Settings, parse
from fedgen.config.tree import Tree, has_people, leaves, place
from fedgen.errors import FedgenError


@dataclass(frozen=True)
class Skipped:
    """A job of a sweep that cannot run."""

    name: str
    reason: str


def compose(arguments: Sequence[str], config_dir: Path | None = None) -> Settings:
    overrides = [Override.read(argument) for argument in arguments]
    if launching := [override for override in overrides if override.is_hydras]:
        raise FedgenError(f"{launching[0].key} steers a sweep. Use `fedgen run -m`.")
    return _settings(overrides, Groups.with_folder(config_dir), fresh_folder())


def compose_sweep(
    arguments: Sequence[str], config_dir: Path | None = None
) -> list[Settings | Skipped]:
    """Every job of a sweep, each with a folder under `output_dir` named after what it varies."""
    groups, root = Groups.with_folder(config_dir), fresh_folder()
    return [
        compose_job(number, overrides, varied, groups, root)
        for number, (overrides, varied) in enumerate(expand_sweep(arguments))
    ]


def compose_job(
    number: int, overrides: list[Override], varied: list[Override], groups: Groups, root: Path
) -> Settings | Skipped:
    """`root` is the sweep's folder, unless the settings give one."""
    label = re.sub(r"[^\w.=,-]+", "_", ",".join(map(str, varied)))[:100]
    name = f"{number}_{label}".rstrip("_")
    try:
        settings = _settings(overrides, groups, root, {override.key for override in varied})
    except FedgenError as error:
        return Skipped(name, str(error))
    return settings.model_copy(update={"output_dir": settings.output_dir / name})


def fresh_folder() -> Path:
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}"
    return Path("outputs", name).absolute()


def _settings(
    overrides: list[Override], groups: Groups, default_folder: Path, varied: Set[str] = frozenset()
) -> Settings:
    """`varied` has the keys in which the jobs of a sweep differ."""
    settings, changed = _composed_settings(overrides, groups, default_folder)
    refuse_unread_keys(settings, changed, varied)
    generator = settings.generator
    if generator and _has_default_forecast(generator, settings.explicit):
        # Some tables need more rounds, and only the schema tells which. See `resolve`.
        longer = generator.model_copy(update={"rounds": 3 * generator.rounds})
        return settings.model_copy(update={"spare_generator": longer})
    is_chosen = settings.explicit & {"generator", "generator.name", "generator.load", "experiment"}
    if generator is None or is_chosen or generator.name not in FOR_LARGE_DATA:
        return settings
    # Only the sites know how large their data are, so the run takes both generators along.
    choice = Override("generator", FOR_LARGE_DATA[generator.name])
    try:
        other, _ = _composed_settings([*overrides, choice], groups, default_folder)
    except FedgenError:  # The user set an option that only the default generator has.
        return settings
    return settings.model_copy(update={"spare_generator": other.generator})


def _has_default_forecast(generator: GeneratorSettings, typed_keys: Set[str]) -> bool:
    is_forecast = (generator.name, generator.strategy.name) == ("autoregressive", "forecast")
    return is_forecast and not typed_keys & {"generator.rounds", "generator.load", "experiment"}


def _composed_settings(
    overrides: list[Override], groups: Groups, default_folder: Path
) -> tuple[Settings, set[str]]:
    """Returns the settings, and the typed keys that differ from their defaults."""
    names = groups.names()
    choices = {o.key: groups.checked_choice(o) for o in overrides if o.key in names}
    values = [o for o in overrides if o.key not in names]
    # A strategy decides which keys it has, and a single column's keys go on top of the columns.
    values.sort(key=lambda o: o.key != "data.columns" and not o.key.endswith("strategy.name"))
    if choices.get("runtime") == "superlink" and "experiment" not in choices:
        choices.setdefault("data", "table")  # Real sites serve their own files.
    if choices.get("generator") == "marginals":
        choices.setdefault("privacy", "dp")

    all_choices = _default_choices(groups, choices, values) | choices
    tree, own_keys, experiment_keys = _compose_groups(groups, all_choices)
    _restore_model_options(tree, groups, choices)
    referenced = {key.split(".")[0] for key in re.findall(r"\$\{([\w.]+)", str(tree))}
    tree = _resolved(tree, values)
    trained = [role for role in ROLES if tree[role]["name"] != "none"]
    own_keys = _spread_own_strategy(tree, own_keys, trained)
    values = _for_each_stage(values, trained)
    defaults = leaves(tree)
    notes = _assign_all(tree, values, own_keys)

    # An own file may hold keys for a stage that the command line has turned off.
    untrained = tuple(f"{role}." for role in ROLES if role not in trained)
    keys = {key for key in own_keys if not key.startswith(untrained)}
    keys |= {override.key for override in overrides if override.key in names}
    keys |= {override.key for override in values}
    explicit = frozenset(k for k in keys if k not in notes or k.split(".")[0] not in referenced)
    tree["output_dir"] = tree["output_dir"] or default_folder
    brought = {}
    for choice, offered in brought_defaults(tree, experiment_keys).items():
        defaults |= offered
        brought[choice] = _place_unless_typed(tree, offered, explicit)
    changed = {
        key for key, value in leaves(tree).items() if key in explicit and value != defaults.get(key)
    }
    check_conflicts(tree, explicit)
    opened = set(plug_ins.open_prefixes(tree))
    typed = {"explicit": explicit, "experiment": choices.get("experiment"), "notes": notes}
    settings = parse(Settings, _finished(tree, explicit) | typed | {"brought": brought})
    _check_no_extras(settings, opened)
    check_privacy(settings)
    return settings, changed


def _place_unless_typed(tree: Tree, values: dict[str, Any], typed: Set[str]) -> dict[str, Any]:
    """Returns the values that changed the tree."""
    before = leaves(tree)
    placed = {k: value for k, value in values.items() if k not in typed and before.get(k) != value}
    for key, value in placed.items():
        place(tree, key, value)
    return placed


def _finished(tree: Tree, typed_keys: Set[str]) -> Tree:
    """Returns the tree in the shape of `Settings`."""
    for role in ROLES:
        tree[role].pop("with_soap", None)
        tree[role].pop("without_soap", None)
        if tree[role]["name"] == "none":
            tree[role] = None
    if has_people(tree["data"]):
        tree["data"]["modality"] = "related"
    is_by_label = tree["data"]["modality"] == "images" and "partition.by" not in typed_keys
    if is_by_label and "by" in tree["partition"]:  # A plug-in's default may name its labels.
        tree["partition"]["by"] = None
    if tree["partition"]["name"] == "centralized":
        tree["partition"]["num_clients"] = 1
    return tree


def _compose_groups(groups: Groups, choices: dict[str, str]) -> Composed:
    composed = groups.compose(choices)
    plug_ins.add_group_defaults(composed.tree, composed.own_keys)
    return composed


def _default_choices(
    groups: Groups, choices: dict[str, str], values: list[Override]
) -> dict[str, str]:
    """The data decide which partition and models suit, so they are composed first."""
    tree, own_keys, _ = _compose_groups(groups, choices)
    for group in ("partition", *ROLES):
        # Their values may refer to groups that are not chosen yet.
        if "name" in (section := tree.pop(group, {})):
            tree[group] = {"name": section["name"]}
    tree = _resolved(tree, values, only="data")
    _assign_all(tree, [o for o in values if o.key.startswith("data.")], own_keys)
    return default_choices(tree, own_keys | {override.key for override in values})


def _restore_model_options(tree: Tree, groups: Groups, choices: dict[str, str]) -> None:
    """An experiment's options are for its own model, and not for one that the user put there."""
    for role in ROLES:
        if "experiment" in choices and "model" in tree[role] and role in choices:
            usual = groups.compose({"experiment": choices["experiment"]}).tree.get(role, {})
            if tree[role]["name"] != usual.get("name", tree[role]["name"]):
                alone = _compose_groups(groups, {role: choices[role]}).tree
                tree[role]["model"] = alone[role].get("model", {})


def _resolved(tree: Tree, values: list[Override], only: str | None = None) -> Tree:
    """A file's `${key}` sees what was typed. Typed text is never itself interpolated."""
    if "${" not in str(tree[only] if only else tree):
        return tree
    declared, visible = leaves(tree), OmegaConf.create(tree)
    for override in values:
        if (override.key in declared or override.is_added) and "${" not in override.text:
            OmegaConf.update(visible, override.key, override.value(), merge=False, force_add=True)
    for key, value in declared.items():
        if "${" in str(value) and key.startswith(only or ""):
            try:
                found = OmegaConf.select(visible, key)
                is_nested = OmegaConf.is_config(found)
                place(
                    tree, key, OmegaConf.to_container(found, resolve=True) if is_nested else found
                )
            except OmegaConfBaseException as error:
                raise FedgenError(f"{key}={value}: {str(error).splitlines()[0]}") from None
    return tree


def _for_each_stage(values: list[Override], roles: list[str]) -> list[Override]:
    """`strategy.KEY` stands for that key of every stage that has no value of its own."""
    typed, spread = {override.key for override in values}, []
    for override in values:
        if override.key.startswith("strategy."):
            keys = [f"{role}.{override.key}" for role in roles]
            spread += [replace(override, key=key) for key in keys if key not in typed]
        else:
            spread.append(override)
    return spread


def _spread_own_strategy(tree: Tree, own_keys: frozenset[str], roles: list[str]) -> frozenset[str]:
    """The same for a top-level `strategy` in the user's own file."""
    if not isinstance(tree.get("strategy"), dict):
        return own_keys
    shared = leaves(tree.pop("strategy"), "strategy.")
    spread = {f"{role}.{key}": value for role in roles for key, value in shared.items()}
    for key in spread.keys() - own_keys:
        place(tree, key, spread[key])
    return (own_keys - shared.keys()) | frozenset(spread)


def _assign_all(tree: Tree, values: list[Override], own_keys: Set[str]) -> dict[str, Any]:
    """Returns the notes: the keys that the user added, and that no setting has."""
    naming = [override for override in values if override.key.endswith("strategy.name")]
    for override in naming:
        _assign(tree, override)
    plug_ins.add_strategy_defaults(tree, own_keys)
    _inline_columns(tree)
    added: dict[str, Any] = {}
    for override in values:
        if override.is_added and not _is_settable(tree, override):
            added[override.key] = override.value()
        else:
            _assign(tree, override)
    unknown = [key for key in tree if key not in Settings.model_fields or key == "notes"]
    return leaves({key: tree.pop(key) for key in unknown}) | added


def _is_settable(tree: Tree, override: Override) -> bool:
    prefixes = list(plug_ins.open_prefixes(tree))
    if "columns" in tree["data"]:
        prefixes.append("data.columns.")
    if override.is_added:
        prefixes += [f"{role}.model." for role in ROLES]
    return override.key in leaves(tree) or override.key.startswith(tuple(prefixes))


def _assign(tree: Tree, override: Override) -> None:
    if not _is_settable(tree, override):
        raise FedgenError(_unknown_key(tree, override.key))
    group, _, leaf = override.key.partition(".")
    if leaf in ("name", "modality") and group != "attack":
        raise FedgenError(f"{override.key} cannot be set. Choose with {group}=NAME.")
    place(tree, override.key, override.value())
    _inline_columns(tree)


def _inline_columns(tree: Tree) -> None:
    """So that `config.yaml` pins them, and sites need not have the file."""
    if isinstance(path := tree["data"].get("columns"), str):
        tree["data"]["columns"] = read_columns_file(Path(path))
    if isinstance(text := tree["data"].get("rules"), str):
        tree["data"]["rules"] = read_rules(text)


def _check_no_extras(settings: Settings, opened: Set[str]) -> None:
    """A built-in has no options beyond the settings, so another key is a mistake in a file."""
    sections: dict[str, Any] = {"data.": settings.data, "partition.": settings.partition}
    for role in ROLES:
        if stage := getattr(settings, role):
            sections[f"{role}.strategy."] = stage.strategy
    for prefix, section in sections.items():
        if section.model_extra and prefix not in opened:
            raise FedgenError(f"{prefix}{min(section.model_extra)}: no such setting.")


def _unknown_key(tree: Tree, key: str) -> str:
    group = key.split(".")[0]
    section = tree.get(group)
    has_name = isinstance(section, dict) and "name" in section and group != "attack"
    scope = f" with {group}={tree[group]['name']}" if has_name else ""
    if key in ("attack", "strategy"):
        return f"There is no setting {key}. Choose with {key}.name=NAME."
    close = difflib.get_close_matches(key, [*tree, "experiment", *leaves(tree)], n=1, cutoff=0.8)
    if close:
        return f"There is no setting {key}{scope}. Did you mean {close[0]}?"
    known = section if isinstance(section, dict) else tree
    return f"There is no setting {key}{scope}. There are: {', '.join(known)}."
