"""The partition and the models that suit the data, where the user chose none."""

from collections.abc import Set
from pathlib import Path

from fedgen.config.backbone import MODELS_OF_FEATURES
from fedgen.config.database_files import is_database
from fedgen.config.private import private_choices
from fedgen.config.tree import Tree, has_people
from fedgen.registry import SOURCES

# By default generator, the one that takes its place if the schema proves too large for it.
FOR_LARGE_DATA = {"cvae": "conv_cvae", "marginals": "autoregressive"}


def default_choices(tree: Tree, typed_keys: Set[str]) -> dict[str, str]:
    """Returns a choice for each group that `tree` has none for."""
    data = tree["data"]
    if data["modality"] == "images":
        choices = {"partition": "dirichlet", "generator": "cvae", "downstream": "cnn"}
        if data["name"] == "arrays" and _is_folder_of_sites(data, typed_keys):
            choices["partition"] = "files"
        if data.get("backbone") is not None:
            choices |= MODELS_OF_FEATURES
    else:
        downstream = "none" if data["target"] is None or has_people(data) else "mlp"
        choices = {"partition": "iid", "generator": "autoregressive", "downstream": downstream}
        if "partition.by" in typed_keys:
            choices["partition"] = "shard"
        if "partition.alpha" in typed_keys:
            choices["partition"] = "dirichlet"
        if data["name"] in SOURCES.built_in and _is_folder_of_sites(data, typed_keys):
            choices["partition"] = "files"
    choices |= private_choices(tree)
    if tree["runtime"]["name"] == "superlink":
        choices["partition"] = "files"
    return {group: choice for group, choice in choices.items() if group not in tree}


def _is_folder_of_sites(data: Tree, typed_keys: Set[str]) -> bool:
    is_folder = bool(data.get("path")) and Path(data["path"]).expanduser().is_dir()
    if is_folder and data["name"] == "tables":  # It may hold the tables themselves.
        inside = Path(data["path"]).expanduser().glob("[!._]*")
        is_folder = any(path.is_dir() or is_database(path) for path in inside)
    return is_folder and not any(key.startswith("partition.") for key in typed_keys)
