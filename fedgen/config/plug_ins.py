"""The settings that plug-ins bring: their options' defaults, and then their YAML files."""

from collections.abc import Iterator, Set
from typing import Any

import yaml
from omegaconf import OmegaConf

from fedgen.config.groups import Groups
from fedgen.config.settings import ROLES
from fedgen.config.tree import Tree, leaves, place
from fedgen.errors import FedgenError
from fedgen.registry import GROUPS, STRATEGIES, Registry

_DATA_BASES = {"images": "_named_images", "tables": "_tables"}


def add_group_defaults(tree: Tree, own_keys: Set[str]) -> None:
    for group, registry in GROUPS.items():
        if _is_plug_in(registry, tree.get(group)):
            _add_defaults(tree, group, registry, own_keys)


def add_strategy_defaults(tree: Tree, own_keys: Set[str]) -> None:
    for role in ROLES:
        strategy = tree.get(role, {}).get("strategy")
        if _is_plug_in(STRATEGIES, strategy):
            _add_defaults(tree, f"{role}.strategy", STRATEGIES, own_keys)


def open_prefixes(tree: Tree) -> Iterator[str]:
    """Under these any key may be typed, since the class that reads them checks them."""
    for group, registry in GROUPS.items():
        if _is_plug_in(registry, tree.get(group)):
            yield f"{group}.model." if group in ROLES else f"{group}."
    for role in ROLES:
        strategy = tree.get(role, {}).get("strategy")
        if strategy and str(strategy.get("name")) not in STRATEGIES.built_in:
            yield f"{role}.strategy."


def _is_plug_in(registry: Registry, section: Any) -> bool:
    name = str(section.get("name", "none")) if isinstance(section, dict) else "none"
    return name not in ("none", "files", *registry.built_in) and name in registry.plug_ins


def _add_defaults(tree: Tree, prefix: str, registry: Registry, own_keys: Set[str]) -> None:
    name = leaves(tree)[f"{prefix}.name"]
    kind = registry.find(name)
    if not hasattr(kind.Options, "model_fields"):
        raise FedgenError(f"The Options of {name} must derive from extend.Options.")
    options = {
        key: field.get_default(call_default_factory=True)
        for key, field in kind.Options.model_fields.items()
        if not field.is_required()
    }
    values = _base(prefix, kind) | leaves(options, "model." if prefix in ROLES else "")
    if path := registry.defaults_file(name):
        try:
            given = OmegaConf.to_container(OmegaConf.load(path))
        except (yaml.YAMLError, OSError):
            given = None
        if not isinstance(given, dict):
            raise FedgenError(f"{path} must be YAML with a key and a value on each line.")
        values |= leaves({str(key): value for key, value in given.items()})
    for key, value in values.items():
        if key != "name" and f"{prefix}.{key}" not in own_keys:
            place(tree, f"{prefix}.{key}", value)


def _base(prefix: str, kind: Any) -> Tree:
    if prefix == "data":
        if getattr(kind, "modality", None) not in _DATA_BASES:
            raise FedgenError("A data source derives from extend.ImageSource or TableSource.")
        base = Groups().compose({"data": _DATA_BASES[kind.modality]}).tree["data"]
        return base | {"path": None, "test_path": None}
    return {"by": None} if prefix == "partition" else {}
