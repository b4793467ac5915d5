"""What files of earlier releases need to open."""

import copy
from typing import Any

from fedgen.tensors import Tensors, count_tensors, of_parts, prefixed

Json = dict[str, Any]


def current_settings(stored: Json) -> Json:
    """Returns a run's `config.yaml`. A key that it lacks gets the value that the run behaved by."""
    settings = {"screen": False} | stored
    if isinstance(data := settings.get("data"), dict):
        settings["data"] = {"hide_tails": True, "find_rules": False} | data
    if isinstance(generator := settings.get("generator"), dict):
        options = current_options(generator.get("name"), generator.get("model", {}))
        settings["generator"] = {"expert_turns": 1} | generator | {"model": options}
    return settings


def current_options(kind: object, stored: Json) -> Json:
    """Returns a stored model's options, such that it keeps its network."""
    if kind == "autoregressive":
        return {"depth": 0, "direct": False} | stored
    if kind in ("cvae", "vae", "marginals"):
        return {key: value for key, value in stored.items() if key != "may_give_way"}
    return stored


def reply_of_version_1(fields: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    """Version 1 held rows and counts as JSON, and `extra` not multiplied by the rows."""
    fields = dict(fields)
    if rows := fields.get("weights"):
        extra = {name: rows[""] * value for name, value in of_parts(["extra."], tensors).items()}
        return {}, tensors | extra | prefixed("rows.", count_tensors(rows))
    fields.pop("share", None)
    counts = fields.pop("counts", {})
    counts |= {k: fields.pop(k) for k in ("heights", "widths", "channels") if k in fields}
    return fields, prefixed("counts.", count_tensors(counts))


def questions_of_version_2(query: Json, settings: Json, schema: Json | None) -> list[list[Any]]:
    """Returns the forms that a question under shared noise may have had. Replies hold a digest."""
    query, settings, schema = copy.deepcopy((query, settings, schema))
    if schema is not None:
        schema = {key: value for key, value in schema.items() if key not in ("partial", "scarce")}
        for column in schema.get("columns", ()):
            column.pop("holds_codes", None)
    if query.get("reply_names") is None:
        query.pop("reply_names", None)
    spec = query.get("spec", {})
    spec.pop("people", None)
    if spec.get("kind") in ("cvae", "vae"):
        spec["options"]["may_give_way"] = False
    if spec.get("kind") in ("cvae", "vae", "conv_cvae") and not spec["options"]["variety"]:
        del spec["options"]["variety"]
    if spec.get("kind") == "autoregressive":
        spec["options"].pop("direct", None)
    downstream, generator = settings.get("downstream"), settings.get("generator")
    if generator and generator["name"] == "autoregressive":
        generator["model"].pop("direct", None)
    added: Json = {"pretrain_optimizer": None, "synthetic_share": None, "augment": []}
    for key, unset in added.items():
        if downstream and downstream[key] == unset:
            del downstream[key]
    if not generator or generator["name"] != "marginals":
        return [[query, settings, schema]]
    return [
        [query, settings | {"generator": generator | {"model": {"may_give_way": flag}}}, schema]
        for flag in (False, True)
    ]
