"""A recipe is a file of values that replace a model's defaults where other settings call for it."""

from collections.abc import Set
from typing import Any

import yaml

from fedgen.config.location import CONF
from fedgen.config.tree import leaves


def recipe_defaults(role: str, name: str, explicit: Set[str]) -> dict[str, Any]:
    """Values by dotted key, for the keys that the user left unset."""
    recipe = yaml.safe_load((CONF / role / f"{name}.yaml").read_bytes())
    return {key: value for key, value in leaves(recipe, f"{role}.").items() if key not in explicit}
