"""Finds the built-in or plug-in that a name stands for, without importing the others."""

import importlib
import importlib.util
import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from fedgen.errors import FedgenError


@dataclass(frozen=True)
class Registry:
    """A built-in is a module in one of `packages` that has the attribute `export`.

    Names come from settings, stored files and messages, so none is ever used as an import path.
    """

    what: str
    export: str
    packages: tuple[str, ...]
    entry_point_group: str | None = None

    @cached_property
    def built_in(self) -> dict[str, str]:
        """The module of each name."""
        return {name: f"{p}.{name}" for p in self.packages for name in module_names(p)}

    @cached_property
    def plug_ins(self) -> dict[str, EntryPoint]:
        """What other installed packages offer. They cannot replace a built-in."""
        entries = entry_points(group=self.entry_point_group) if self.entry_point_group else ()
        return {entry.name: entry for entry in entries if entry.name not in self.built_in}

    def find(self, name: str) -> Any:
        if name in self.built_in:
            return getattr(importlib.import_module(self.built_in[name]), self.export)
        if name in self.plug_ins:
            return self.plug_ins[name].load()
        known = ", ".join(sorted([*self.built_in, *self.plug_ins]))
        raise FedgenError(f"Unknown {self.what} {name!r}. This fedgen has: {known}.")

    def defaults_file(self, plug_in: str) -> Path:
        """The YAML file beside a plug-in's module."""
        module = self.plug_ins[plug_in].module
        spec = importlib.util.find_spec(module)
        path = Path(spec.origin).with_suffix(".yaml") if spec and spec.origin else None
        if path is None or not path.is_file():
            raise FedgenError(
                f"The {self.what} {plug_in} needs its module {module}, and a .yaml file beside it."
            )
        return path


def module_names(package: str) -> list[str]:
    path = importlib.import_module(package).__path__
    return sorted(module.name for module in pkgutil.iter_modules(path))


def _of_each_modality(package: str) -> tuple[str, ...]:
    return tuple(f"fedgen.{modality}.{package}" for modality in MODALITIES)


MODALITIES = ("images", "tables")
# By the model's role in a run.
MODELS = {
    role: Registry(f"{role} model", "MODEL", _of_each_modality(package), "fedgen.models")
    for role, package in (("generator", "generators"), ("downstream", "classifiers"))
}
STRATEGIES = Registry("strategy", "STRATEGY", ("fedgen.learning.strategies",))
SOURCES = Registry("data source", "SOURCE", _of_each_modality("sources"))
PARTITIONERS = Registry("partitioner", "PARTITIONER", ("fedgen.data.partitioners",))
QUERIES = Registry("query", "QUERY", ("fedgen.site.queries", *_of_each_modality("queries")))
