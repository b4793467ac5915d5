"""Finds the built-in or plug-in that a name stands for, without importing the others."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from fedgen.errors import FedgenError

# By name, what a script has passed for the length of one call.
_passed: dict[str, Any] = {}


@dataclass(frozen=True)
class Registry:
    """A built-in is a module in one of `packages` that has the attribute `export`.

    Names come from settings, stored files and messages, so none is ever used as an import path.
    """

    what: str
    export: str
    packages: tuple[str, ...]
    entry_point_group: str | None = None
    # What a plug-in derives from, as `module:Class`, since those modules are slow to import.
    base: str = ""
    # A package of plug-ins that come with fedgen. A user's own of the same name wins.
    shipped: str | None = None
    # A library whose classes serve too, and the `module:function` that makes a plug-in of one.
    foreign: tuple[str, str] | None = None

    @cached_property
    def built_in(self) -> dict[str, str]:
        """The module of each name."""
        return {name: f"{p}.{name}" for p in self.packages for name in module_names(p)}

    @cached_property
    def installed(self) -> dict[str, EntryPoint]:
        """What other packages offer. They cannot replace a built-in."""
        entries = [
            EntryPoint(name, f"{self.shipped}.{name}:{self.export}", "")
            for name in (module_names(self.shipped) if self.shipped else ())
        ]
        entries += entry_points(group=self.entry_point_group) if self.entry_point_group else ()
        return {entry.name: entry for entry in entries if entry.name not in self.built_in}

    @property
    def passed(self) -> dict[str, Any]:
        return {name: kind for name, kind in _passed.items() if self.takes(kind)}

    @property
    def plug_ins(self) -> set[str]:
        return {*self.installed, *self.passed}

    def takes(self, kind: object) -> bool:
        if self._is_foreign(kind):
            return True
        if self.entry_point_group is None or not isinstance(kind, type):
            return False
        return issubclass(kind, pkgutil.resolve_name(self.base))

    def find(self, name: str) -> Any:
        if name in self.built_in:
            return getattr(importlib.import_module(self.built_in[name]), self.export)
        if name in self.plug_ins:
            return self._usable(name, self.passed.get(name) or self._load(self.installed[name]))
        known = ", ".join(sorted([*self.built_in, *self.plug_ins]))
        raise FedgenError(f"Unknown {self.what} {name!r}. This fedgen has: {known}.")

    def defaults_file(self, plug_in: str) -> Path | None:
        """The YAML file beside an installed plug-in's module, if it has one."""
        if plug_in in self.passed:
            return None
        self.find(plug_in)
        module = importlib.import_module(self.installed[plug_in].module)
        path = Path(module.__file__ or "").with_suffix(".yaml")
        return path if path.is_file() else None

    def _is_foreign(self, kind: object) -> bool:
        bases = (kind if isinstance(kind, type) else type(kind)).__mro__
        libraries = {base.__module__.partition(".")[0] for base in bases}
        return self.foreign is not None and self.foreign[0] in libraries

    def _load(self, entry: EntryPoint) -> Any:
        try:
            return entry.load()
        except Exception as error:  # Importing runs another package's code.
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise FedgenError(
                f"The {self.what} {entry.name} cannot be imported from {entry.value}. {cause}"
            ) from error

    def _usable(self, name: str, kind: Any) -> Any:
        if self.foreign and self._is_foreign(kind):
            return pkgutil.resolve_name(self.foreign[1])(kind)
        if not self.takes(kind):
            raise FedgenError(f"The {self.what} {name} must derive from a class in fedgen.extend.")
        if missing := sorted(getattr(kind, "__abstractmethods__", ())):
            raise FedgenError(f"The {self.what} {name} must define {' and '.join(missing)}.")
        return kind


@contextmanager
def passing(classes: Mapping[str, Any] | None) -> Iterator[None]:
    """Inside the block, these classes are plug-ins of those names."""
    for name, kind in (classes or {}).items():
        registries = [r for r in (*GROUPS.values(), STRATEGIES) if r.takes(kind)]
        if not registries:
            raise FedgenError(f"plugins: {name} must be a class that derives from fedgen.extend's.")
        is_taken = name in ("none", "files") or any(name in r.built_in for r in registries)
        if is_taken or not str(name).isidentifier():
            raise FedgenError(f"plugins: {name!r} must be an identifier that no built-in has.")
    before = passed_classes()
    _passed.update(classes or {})
    try:
        yield
    finally:
        _passed.clear()
        _passed.update(before)


def passed_classes() -> dict[str, Any]:
    return dict(_passed)


def module_names(package: str) -> list[str]:
    path = importlib.import_module(package).__path__
    return sorted(module.name for module in pkgutil.iter_modules(path))


def _of_each_modality(package: str) -> tuple[str, ...]:
    """`related` has no models of its own."""
    modalities = MODALITIES if package in ("queries", "sources") else MODALITIES[:2]
    return tuple(f"fedgen.{modality}.{package}" for modality in modalities)


MODALITIES = ("images", "tables", "related")
# By the model's role in a run.
MODELS = {
    role: Registry(
        f"{role} model",
        "MODEL",
        _of_each_modality(package),
        "fedgen.models",
        "fedgen.learning.model:Model",
    )
    for role, package in (("generator", "generators"), ("downstream", "classifiers"))
}
STRATEGIES = Registry(
    "strategy",
    "STRATEGY",
    ("fedgen.learning.strategies",),
    "fedgen.strategies",
    "fedgen.learning.strategy:Strategy",
    shipped="fedgen.methods",
    foreign=("flwr", "fedgen.coordinator.flower_subclass:as_strategy"),
)
SOURCES = Registry(
    "data source",
    "SOURCE",
    _of_each_modality("sources"),
    "fedgen.sources",
    "fedgen.data.source:Source",
)
PARTITIONERS = Registry(
    "partitioner",
    "PARTITIONER",
    ("fedgen.data.partitioners", "fedgen.images.partitioners"),
    "fedgen.partitioners",
    "fedgen.data.partitioner:Partitioner",
    foreign=("flwr_datasets", "fedgen.data.flower_partitioner:as_partitioner"),
)
# The groups of settings whose choices may be plug-ins.
GROUPS = MODELS | {"data": SOURCES, "partition": PARTITIONERS}
QUERIES = Registry(
    "query",
    "QUERY",
    (
        "fedgen.site.queries",
        "fedgen.analysis.queries",
        *_of_each_modality("queries"),
        "fedgen.tables.score_queries",
    ),
)
