"""Prints docs/keys.md, from the docstrings in `settings.py` and the defaults in `conf/`."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel

from fedgen.config.compose import compose
from fedgen.config.location import CONF
from fedgen.config.settings import ROLES, Settings

INTRODUCTION = """\
<!-- Written by scripts/docs from fedgen/config/settings.py and conf/. Change those, not this. -->
# Reference of keys

Set a key as `KEY=VALUE`, as [configuration](configuration.md) explains. The defaults are those for
`digits` and, where they differ, for your own table. Other data, other models and `privacy=dp` bring
their own. A `downstream` key without a meaning has that of the generator's.
"""
TABLE_RUN = ["data=table", "data.path=sites", "data.target=outcome"]
# These have the value of this machine, or of the example above.
NO_DEFAULT = ("output_dir", "data.root", "data.path", "data.target")
INTERNAL = (
    "analysis",
    "brought",
    "explicit",
    "spare_generator",
    "in_sweep",
    "modality",
    "notes",
)


def docstrings(section: type[BaseModel]) -> dict[str, str]:
    """The text under each field. Pydantic could read it too, but at every start of fedgen."""
    found = {}
    for base in reversed(section.__mro__[: section.__mro__.index(BaseModel)]):
        for field, text in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def section_in(annotation: Any) -> type[BaseModel] | None:
    kinds = filter(inspect.isclass, (annotation, *get_args(annotation)))
    return next((kind for kind in kinds if issubclass(kind, BaseModel)), None)


def keys(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its meaning."""
    meanings = docstrings(section)
    for name, field in section.model_fields.items():
        if name in INTERNAL:
            continue
        if inner := section_in(field.annotation):
            yield from keys(inner, f"{prefix}{name}.")
        else:
            if name not in meanings:
                raise SystemExit(f"Give {prefix}{name} a docstring in fedgen/config/settings.py.")
            yield prefix + name, meanings[name]


def shown(value: Any) -> str:
    if value is None or value == {}:
        return ""
    return f"`{yaml.safe_dump(value, default_flow_style=True, width=999).splitlines()[0]}`"


def row(key: str, meaning: str, runs: list[dict[str, Any]]) -> str:
    group, _, rest = key.partition(".")
    if rest == "name":
        key, values = group, [run[group]["name"] for run in runs]
    elif key in NO_DEFAULT or rest == "model":
        values = [None] * len(runs)
    else:
        values = [reduce(dict.get, key.split("."), run) for run in runs]
    if choices := sorted(path.stem for path in (CONF / key).glob("[!_]*.yaml")):
        meaning += " One of " + ", ".join(f"`{choice}`" for choice in choices) + "."
    elif rest == "name":
        key = f"{group}.name"
    images, tables = map(shown, values)
    default = images if images == tables else f"{images or 'unset'}, tables {tables or 'unset'}"
    return f"| `{key}` | {default} | {meaning.strip()} |"


def options_in(path: Path) -> dict[str, Any]:
    """With those of the models that it builds on."""
    tree = yaml.safe_load(path.read_text()) or {}
    bases = [path.with_stem(name) for name in tree.get("defaults", ()) if name[0].isalpha()]
    return reduce(dict.__or__, [*map(options_in, bases), tree.get("model") or {}])


def model_options(role: str) -> Iterator[str]:
    yield f"\n| `{role}=` | Options under `{role}.model` |\n|---|---|"
    for path in sorted((CONF / role).glob("[!_]*.yaml")):
        if options := options_in(path):
            listed = (f"`{name}={shown(v).strip('`') or 'null'}`" for name, v in options.items())
            yield f"| `{path.stem}` | {', '.join(listed)} |"


def page() -> Iterator[str]:
    runs = [compose(job).model_dump(mode="json") | {"experiment": None} for job in ([], TABLE_RUN)]
    for run in runs:  # Its keys have values only once it is chosen.
        private = compose([*TABLE_RUN, "privacy=dp"]).privacy.model_dump(mode="json")
        run["privacy"] = private | {"name": "none"}
    groups: dict[str, list[str]] = {"The run": []}
    meanings = dict(keys(Settings))
    for key, meaning in meanings.items():
        if key.startswith("downstream.") and key.replace("downstream", "generator", 1) in meanings:
            meaning = ""
        group = key.partition(".")[0] if "." in key else "The run"
        groups.setdefault(group, []).append(row(key, meaning, runs))
    yield INTRODUCTION.rstrip()
    for group, rows in groups.items():
        yield f"\n## {group}\n\n| Key | Default | Meaning |\n|---|---|---|"
        yield from rows
        if group in ROLES:
            yield from model_options(group)


if __name__ == "__main__":
    print(*page(), sep="\n")
