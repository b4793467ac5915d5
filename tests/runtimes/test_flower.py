"""What fedgen takes from Flower's internals, against a record of the pinned release.

After adapting fedgen/runtimes/flower.py to a new Flower, write the record again with:
python tests/runtimes/test_flower.py
"""

import ast
import importlib
import inspect
import json
import pkgutil
from contextlib import suppress
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "fedgen"
ADAPTER = PACKAGE / "runtimes" / "flower.py"
RECORD = Path(__file__).with_name("flower_internals.json")
PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy"}
# Those that the adapter reaches through an instance, which its imports do not show.
MEMBERS = [
    "flwr.server.superlink.linkstate:LinkState.create_node",
    "flwr.server.superlink.linkstate:LinkState.get_node_info",
    "flwr.supercore.credential_store.file_credential_store:FileCredentialStore.set",
    "flwr.supercore.runtime:RuntimeHttpClient.AcquireTask",
    "flwr.superlink.grid:HttpGrid._runtime_client",
    # These two it replaces.
    "flwr.superlink.runtime.run_serverapp:HttpGrid",
    "flwr.supercore.corestate.in_memory_corestate:OBJECT_PUSH_SESSION_TTL_SECONDS",
    *(
        f"flwr.proto.fleet_pb2:{call}Request"
        for call in ("ActivateNode", "DeactivateNode", "PullMessages", "PushMessages")
    ),
    *(
        f"flwr.supercore.control:ControlHttpClient.{call}"
        for call in ("ListNodes", "ListRuns", "StartRun", "StopRun", "StreamLogs")
    ),
    *(
        f"flwr.proto.control_pb2:{call}Request"
        for call in ("ListNodes", "ListRuns", "StartRun", "StopRun", "StreamLogs")
    ),
]


def internal_imports(tree):
    """By the name that the file uses, `MODULE:NAME`."""
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module not in PUBLIC:
            found |= {a.asname or a.name: f"{node.module}:{a.name}" for a in node.names}
        elif isinstance(node, ast.Import):
            found |= {a.name: f"{a.name}:" for a in node.names if a.name not in PUBLIC}
    return {name: path for name, path in found.items() if path.startswith(("flwr.", "flwr:"))}


def used_names():
    tree = ast.parse(ADAPTER.read_text())
    imports = internal_imports(tree)
    used = {*imports.values(), *MEMBERS}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, *rest = ast.unparse(node).split(".")
            if first in imports and all(map(str.isidentifier, rest)):
                used.add(".".join([imports[first], *rest]))
    return sorted(used)


def described(path):
    module, _, name = path.partition(":")
    try:
        with suppress(ImportError):  # The name may be that of a module.
            importlib.import_module(f"{module}.{name.partition('.')[0]}")
        value = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return "gone"
    if isinstance(value, str | int | float):
        return repr(value)
    if inspect.isclass(value) and hasattr(value, "DESCRIPTOR"):
        return f"fields {', '.join(value.DESCRIPTOR.fields_by_name)}"
    if inspect.isroutine(value) or (inspect.isclass(value) and "__init__" in vars(value)):
        return f"takes {', '.join(inspect.signature(value).parameters)}"
    return "present"


@pytest.mark.slow
def test_flowers_internals_are_as_recorded():
    recorded, now = json.loads(RECORD.read_text()), {path: described(path) for path in used_names()}
    changes = [
        f"{path} was [{recorded.get(path, 'not used')}], and is now [{now.get(path, 'not used')}]"
        for path in sorted(recorded | now)
        if recorded.get(path) != now.get(path)
    ]
    assert not changes, "\n".join(changes)


def test_no_other_module_imports_them():
    importers = [p for p in PACKAGE.rglob("*.py") if internal_imports(ast.parse(p.read_bytes()))]
    assert importers == [ADAPTER]


if __name__ == "__main__":
    RECORD.write_text(json.dumps({path: described(path) for path in used_names()}, indent=2) + "\n")
