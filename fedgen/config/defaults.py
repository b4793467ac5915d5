"""The defaults that a choice brings for other keys. Only names decide them, and never a number."""

from collections.abc import Iterator, Set
from typing import Any

from fedgen.config.private import private_defaults
from fedgen.config.settings import ROLES
from fedgen.config.tree import Tree, has_people, leaves

# Values by dotted key.
Defaults = dict[str, Any]


def brought_defaults(tree: Tree, experiment_keys: Set[str]) -> dict[str, Defaults]:
    """Returns the defaults by the choice that brings them. Later ones replace earlier ones."""
    return dict(_brought(tree, experiment_keys))


def _brought(tree: Tree, experiment_keys: Set[str]) -> Iterator[tuple[str, Defaults]]:
    is_private = tree["privacy"]["name"] == "dp"
    trained = [role for role in ROLES if tree[role]["name"] != "none"]
    if tree["partition"]["name"] == "centralized":
        alone = {f"{role}.keep_optimizer": True for role in trained}
        yield "partition=centralized", alone | {f"{role}.fraction": 1.0 for role in trained}
    for role in trained:
        strategy = tree[role]["strategy"]["name"]
        if strategy == "forecast" and has_people(tree["data"]) and not is_private:
            strategy = "soap"
            yield "A run on people or related tables", {f"{role}.strategy.name": strategy}
        if is_private or strategy != "forecast":
            choice = f"{role}.strategy.name={strategy}"
            section = "with_soap" if strategy == "soap" and not is_private else "without_soap"
            values = leaves(tree[role].get(section, {}), f"{role}.")
            yield (
                f"{role}={tree[role]['name']} with {'privacy=dp' if is_private else choice}",
                {key: value for key, value in values.items() if key not in experiment_keys},
            )
    if is_private:
        yield "privacy=dp", private_defaults(tree)
    if "downstream" not in trained:
        return
    if "generator" not in trained:
        yield "generator=none", {"downstream.synthetic": "none"}
    # On features the classifier follows from the Gaussians. Under privacy rounds cost budget.
    has_features = tree["data"].get("backbone") is not None
    if tree["generator"]["name"] == "class_gaussian" and (has_features or is_private):
        pretrained_only = {"downstream.rounds": 0, "downstream.synthetic": "pretrain"}
        yield "generator=class_gaussian", pretrained_only
