"""Settings as nested dicts, before they are checked. A key's parts are joined by dots."""

from collections.abc import Iterator
from typing import Any

Tree = dict[str, Any]
# These hold a mapping that is one value.
_WHOLE = ("columns", "keys", "order")


def leaves(tree: Tree, prefix: str = "") -> dict[str, Any]:
    return dict(_leaves(tree, prefix))


def place(tree: Tree, key: str, value: object) -> None:
    *parents, leaf = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[leaf] = value


def _leaves(tree: Tree, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and key not in _WHOLE:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def has_people(data: Tree) -> bool:
    return data["modality"] == "related" or data.get("person") is not None
