"""When `autoregressive` falls back from the deep network to the shallow one."""

from collections.abc import Set
from typing import Any

import yaml

from fedgen.config.location import CONF
from fedgen.config.tree import Tree, leaves

# Below these, one step a round learns less than the sites' own steps do.
_LEAST_FOR_SOAP = {"rounds": 40, "learning_rate": 0.015}


def shallow_defaults(tree: Tree, explicit: Set[str]) -> dict[str, Any]:
    """Values by dotted key, for the keys that the user left unset."""
    if tree["generator"]["name"] != "autoregressive" or not _needs_shallow(tree, explicit):
        return {}
    recipe = yaml.safe_load((CONF / "generator" / "_autoregressive_shallow.yaml").read_bytes())
    defaults = leaves(recipe, "generator.")
    return {key: value for key, value in defaults.items() if key not in explicit}


def _needs_shallow(tree: Tree, explicit: Set[str]) -> bool:
    """The deep network's recipe takes one step a round, on exact gradients from every site."""
    generator = tree["generator"]
    if tree["privacy"]["name"] == "dp":
        return True
    if "generator.strategy.name" in explicit:
        return generator["strategy"]["name"] != "soap"
    return (
        any(f"generator.{key}" in explicit for key in ("optimizer", "keep_optimizer"))
        or generator["local_epochs"] is not None
        or generator["fraction"] != 1
        or generator["model"].get("depth") == 0
        or generator["model"].get("max_norm") is not None
        or any(
            isinstance(generator[key], int | float) and generator[key] < least
            for key, least in _LEAST_FOR_SOAP.items()
        )
    )
