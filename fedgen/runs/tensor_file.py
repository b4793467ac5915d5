"""A safetensors file with a versioned JSON header: the container of everything that is stored."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.tensors import storable


def write_tensors(
    path: Path, kind: str, version: int, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    text = json.dumps({"format": kind, "format_version": version, **header})
    write_atomically(path, safetensors.torch.save(storable(tensors), {"fedgen": text}))


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["fedgen"])
            if header["format"] != kind:
                raise FedgenError(f"{path} is a fedgen {header['format']} file, not a {kind} file.")
            check_version(path, header["format_version"], version)
            names = file.keys()
            # Cloned, because a tensor that maps the file would change if the file did.
            return header, {name: file.get_tensor(name).clone() for name in names}
    except FileNotFoundError:
        raise FedgenError(f"{path} does not exist.") from None
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise FedgenError(f"{path} is not a fedgen {kind} file, or it is damaged.") from None


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise FedgenError(
            f"{path} has format version {found}, and this fedgen reads up to {supported}. "
            "Upgrade fedgen."
        )
