"""Checking and combining clients' tensors. Pure functions; callers pass them in client order."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fedgen.models.base import Tensors


class BadReply(ValueError):
    """Why a reply is left out."""


def check_tensors(tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    if tensors.keys() != expected.keys():
        raise BadReply(f"missing or unknown tensor {min(tensors.keys() ^ expected.keys())}")
    for name, tensor in tensors.items():
        if (tensor.shape, tensor.dtype) != (expected[name].shape, expected[name].dtype):
            raise BadReply(f"{name} has the wrong shape or type")
        # Any NaN or infinity carries into the sum, which is far quicker than a test of each value.
        if not tensor.sum().isfinite():
            raise BadReply(f"{name} is NaN or infinite, which a lower learning rate may cure")


def weighted_mean(states: Sequence[Mapping[str, Tensor]], weights: Sequence[float]) -> Tensors:
    """Each tensor keeps its type. Integer tensors, such as batch counts, are rounded."""
    total = sum(weights)
    mean = {}
    for name, first in states[0].items():
        is_float = first.is_floating_point()
        summed = torch.zeros_like(first, dtype=first.dtype if is_float else torch.float64)
        for state, weight in zip(states, weights, strict=True):
            summed.add_(state[name], alpha=weight / total)
        mean[name] = summed if is_float else summed.round().to(first.dtype)
    return mean


def add_up(sums: Sequence[Mapping[str, Tensor]], blank: Mapping[str, Tensor]) -> Tensors:
    """A tensor that a client left out counts as zero."""
    totals = {name: zeros.clone() for name, zeros in blank.items()}
    for tensors in sums:
        for name, tensor in tensors.items():
            totals[name] += tensor
    return totals
