"""A safetensors file with a versioned JSON header: the container of everything that is stored."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.tensors import storable


def write_tensors(
    path: Path, kind: str, version: int, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    header, tensors = {"format": kind, "format_version": version, **header}, storable(tensors)
    text = json.dumps({**header, "sha256": _checksum(header, tensors)})
    write_atomically(path, safetensors.torch.save(tensors, {"fedgen": text}))


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["fedgen"])
            if header["format"] != kind:
                raise FedgenError(f"{path} is a fedgen {header['format']} file, not a {kind} file.")
            check_version(path, header["format_version"], version)
            names = file.keys()
            # Cloned, because a tensor that maps the file would change if the file did.
            tensors = {name: file.get_tensor(name).clone() for name in names}
        # The oldest files have no checksum.
        if "sha256" in header and header.pop("sha256") != _checksum(header, tensors):
            raise FedgenError(f"{path} is damaged: its contents do not match its checksum.")
        return header, tensors
    except FileNotFoundError:
        raise FedgenError(f"{path} does not exist.") from None
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise FedgenError(f"{path} is not a fedgen {kind} file, or it is damaged.") from None


def _checksum(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        flat = tensor.flatten().clone(memory_format=torch.contiguous_format)
        digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise FedgenError(
            f"{path} has format version {found}, and this fedgen reads up to {supported}. "
            "Upgrade fedgen."
        )
