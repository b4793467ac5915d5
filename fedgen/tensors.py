"""Several named sets of tensors in one flat mapping."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """The inverse of `prefixed`: those whose names have the prefix, without it."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def of_parts(prefixes: Iterable[str], tensors: Mapping[str, Tensor]) -> Tensors:
    """Those whose names have one of the prefixes, under their whole names."""
    wanted = tuple(prefixes)
    return {name: tensor for name, tensor in tensors.items() if name.startswith(wanted)}


def storable(tensors: Mapping[str, Tensor]) -> Tensors:
    """As safetensors needs them."""
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def on_device(tensors: Mapping[str, Tensor], device: torch.device | str) -> Tensors:
    return {name: tensor.detach().to(device) for name, tensor in tensors.items()}


def count_tensors(counts: Mapping[str, Any]) -> Tensors:
    """Arrays or lists of whole numbers, as int64."""
    return {name: torch.from_numpy(np.array(cells, np.int64)) for name, cells in counts.items()}


def zeros_like(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: torch.zeros_like(tensor, device="cpu") for name, tensor in tensors.items()}
