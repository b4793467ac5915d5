"""When `autoregressive` falls back from the deep network to the shallow one."""

from collections.abc import Set
from typing import Any

from fedgen.config.recipes import recipe_defaults
from fedgen.config.tree import Tree

# Below these, one step a round learns less than the sites' own steps do.
_LEAST_FOR_SOAP = {"rounds": 40, "learning_rate": 0.015}


def shallow_defaults(tree: Tree, explicit: Set[str]) -> dict[str, Any]:
    """Values by dotted key, for the keys that the user left unset."""
    if tree["generator"]["name"] != "autoregressive" or not _needs_shallow(tree, explicit):
        return {}
    return recipe_defaults("generator", "_autoregressive_shallow", explicit)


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
