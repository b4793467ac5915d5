"""`--plugin NAME=FILE.py:CLASS`: the command line's form of `plugins=`."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from fedgen.errors import FedgenError

USAGE = "NAME=FILE.py:CLASS"


def load_plug_ins(arguments: Sequence[str]) -> dict[str, Any]:
    modules: dict[str, ModuleType] = {}
    plug_ins = {}
    for argument in arguments:
        name, _, place = argument.partition("=")
        file, _, member = place.rpartition(":")
        if not file.endswith(".py") or not Path(file).expanduser().is_file():
            raise FedgenError(f"--plugin {argument}: give {USAGE}, with a file that exists.")
        if file not in modules:
            modules[file] = _run(Path(file).expanduser().absolute())
        if not hasattr(modules[file], member):
            raise FedgenError(f"--plugin {argument}: that file has no {member}.")
        plug_ins[name] = getattr(modules[file], member)
    return plug_ins


def _run(path: Path) -> ModuleType:
    """The module cannot be imported by name afterwards, so workers are sent its classes whole."""
    spec: Any = importlib.util.spec_from_file_location("fedgen_plug_in", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # It may import its neighbours, as a script does.
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # It is the user's own code.
        raise FedgenError(f"{path} cannot be imported. {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[spec.name]
    return module
