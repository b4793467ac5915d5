"""Refuses choices that do not go together."""

from collections.abc import Set

from fedgen.config.backbone import check_backbone
from fedgen.config.settings import ROLES
from fedgen.config.tree import Tree, has_people
from fedgen.errors import FedgenError


def check_conflicts(tree: Tree, typed_keys: Set[str]) -> None:
    check_backbone(tree)
    _check_people(tree)
    _check_models(tree, typed_keys)
    _check_suits_modality(tree)
    if tree["partition"]["name"] == "files" and tree["data"]["validation"]:
        raise FedgenError(
            "data.validation splits one data set. With partition=files, use data.holdout."
        )


def _check_models(tree: Tree, typed_keys: Set[str]) -> None:
    for role in ROLES:
        typed = sorted(key for key in typed_keys if key.startswith(f"{role}."))
        if typed and tree[role]["name"] == "none":
            raise FedgenError(f"{typed[0]} has no effect with {role}=none.")
    generator, downstream = tree["generator"]["name"], tree["downstream"]["name"]
    for option in ("grain", "variety"):
        if generator in ("vae", "cvae", "conv_cvae") and tree["generator"]["model"].get(option):
            raise FedgenError(f"New models have no generator.model.{option}. Leave the key out.")
    if generator == downstream == "none":
        raise FedgenError("generator=none and downstream=none leave nothing to train.")
    if downstream == "none":
        return
    if tree["data"]["modality"] == "tables" and tree["data"]["target"] is None:
        raise FedgenError(f"downstream={downstream} needs data.target=COLUMN to predict.")
    if generator == "none" and (use := tree["downstream"]["synthetic"]) != "none":
        raise FedgenError(f"downstream.synthetic={use} needs a generator, but generator=none.")
    if generator == "none" and tree["downstream"]["strategy"]["name"] == "forecast":
        raise FedgenError("The strategy forecast needs a generator's examples, but generator=none.")
    if tree["downstream"].get("synthetic_share") and tree["downstream"]["synthetic"] != "replay":
        raise FedgenError("downstream.synthetic_share needs downstream.synthetic=replay.")


def _check_suits_modality(tree: Tree) -> None:
    is_tables = tree["data"]["modality"] != "images"
    if is_tables and tree["partition"]["name"] == "features":
        raise FedgenError(
            "partition=features rotates images. To skew a table by one of its inputs, use "
            "partition=shard or dirichlet with partition.by=COLUMN."
        )
    has_classifier = tree["downstream"]["name"] != "none"
    if is_tables and tree["attack"]["name"] == "label_flip" and not has_classifier:
        raise FedgenError("On tables, attack.name=label_flip needs a classifier to attack.")
    if tree["device"] == "mps" and is_tables:
        raise FedgenError("device=mps has no float64, which tables need.")


def _check_people(tree: Tree) -> None:
    data = tree["data"]
    if data.get("person") is not None and data["one_row_per_person"]:
        raise FedgenError("Give data.person or data.one_row_per_person=true, not both.")
    if data.get("site_column") is not None and tree["partition"]["name"] != "files":
        raise FedgenError("data.site_column needs sites with their own files, as partition=files.")
    if not has_people(data):
        if data.get("order") is not None:
            raise FedgenError("data.order is the order of a person's rows. Add data.person=COLUMN.")
        return
    if tree["downstream"]["name"] != "none":
        raise FedgenError(
            "No classifier is trained on people or related tables. Set downstream=none."
        )
    if tree["generator"]["strategy"]["name"] == "forecast":
        raise FedgenError("The strategy forecast cannot learn people or related tables. Use soap.")
    if data.get("test_path") or data["validation"]:
        raise FedgenError(
            "People and related tables are scored on data.holdout, "
            "not on data.test_path or data.validation."
        )
