"""When `cnn` is trained by the sum of the sites' gradients, which no skew can harm."""

from collections.abc import Set
from typing import Any

from fedgen.config.recipes import recipe_defaults
from fedgen.config.tree import Tree

# With fewer rounds, one step in each learns less than the sites' own steps do.
_LEAST_ROUNDS = 30
# Any other key of the classifier shows that the sites are meant to take steps of their own.
_SUITED_KEYS = ("rounds", "rows_per_round", "synthetic_size", "pretrain_epochs")
# The sites' own steps do nearly as well on these, and send far less.
_EVEN_SPLITS = ("iid", "centralized")


def exact_step_defaults(tree: Tree, explicit: Set[str]) -> dict[str, Any]:
    """Values by dotted key, for the keys that the user left unset."""
    if tree["downstream"]["name"] != "cnn" or not _suits_exact_steps(tree, explicit):
        return {}
    defaults = recipe_defaults("downstream", "_cnn_exact_steps", explicit)
    if "downstream.learning_rate" in explicit:  # SOAP then follows it.
        defaults.pop("downstream.strategy.learning_rate", None)
    return defaults


def _suits_exact_steps(tree: Tree, explicit: Set[str]) -> bool:
    downstream = tree["downstream"]
    typed = {key.removeprefix("downstream.") for key in explicit if key.startswith("downstream.")}
    # A study's protocol changes `synthetic` too.
    has_own_use = downstream["synthetic"] != "replay" or typed & {"synthetic", "replay_steps"}
    if tree["privacy"]["name"] == "dp" or has_own_use:
        return False
    if "strategy.name" in typed:
        return downstream["strategy"]["name"] == "soap"
    rounds = downstream["rounds"] if "rounds" in typed else _LEAST_ROUNDS
    return (
        typed.issubset(_SUITED_KEYS)
        and isinstance(rounds, int)
        and rounds >= _LEAST_ROUNDS
        and tree["generator"]["name"] != "none"  # That is the plain baseline.
        and tree["partition"]["name"] not in _EVEN_SPLITS
        and tree["attack"]["name"] == "none"
    )
