"""Finds the part that a setting or a stored file names, without importing its siblings."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from fedgen.errors import FedgenError


@cache
def module_names(package: str) -> tuple[str, ...]:
    path = importlib.import_module(package).__path__
    return tuple(sorted(module.name for module in pkgutil.iter_modules(path)))


def find_module(package: str, name: str, what: str) -> ModuleType:
    """Import `package.name`. A stored file may supply `name`, so it must be a listed module."""
    known = module_names(package)
    if name not in known:
        raise FedgenError(f"Unknown {what} {name!r}. This fedgen has: {', '.join(known)}.")
    return importlib.import_module(f"{package}.{name}")
