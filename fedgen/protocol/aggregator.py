"""The only code that adds up the sites' replies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch import Tensor

from fedgen.protocol.messages import AnyReply, BadReply, Client, Query, Reply
from fedgen.tensors import Tensors

Check = Callable[[Query, Any, Client], None]
# Sends each client its query. Returns the replies that pass the check, in client order, and by
# name why each other client is left out.
Exchange = Callable[[Mapping[Client, Query], Check], tuple[dict[Client, Any], dict[str, str]]]


@dataclass(frozen=True)
class Total(Generic[AnyReply]):
    # The sites' tensors added up, or averaged. Its other fields are empty.
    sum: AnyReply
    # The replies that the sum covers, in client order. In a secure total they have no tensors.
    by_client: dict[Client, AnyReply]


class Aggregator:
    """Reads each reply, and adds them in client order so that a seed gives one result."""

    def total(
        self, exchange: Exchange, queries: Mapping[Client, Query[AnyReply]], zero: AnyReply
    ) -> Total[AnyReply]:
        """`zero` is the sum of no replies. It has the name, shape and type of every tensor."""
        zeros = zero.tensors()

        def check(query: Query, reply: Reply, client: Client) -> None:
            check_tensors(reply.tensors(), zeros)
            query.check(reply, client)

        replies, _ = exchange(queries, check)
        return Total(zero.with_tensors(_combine(list(replies.values()), zeros)), replies)


def _combine(replies: Sequence[Reply], zeros: Tensors) -> Tensors:
    sums: list[Tensors] = []
    means = defaultdict[str, list[tuple[Tensor, int]]](list)
    for reply in replies:
        sums.append(tensors := reply.tensors())
        for name, weight in reply.mean_weights().items():
            means[name].append((tensors.pop(name), weight))
    totals = add_up(sums, {name: zero for name, zero in zeros.items() if name not in means})
    return totals | {name: weighted_mean(terms) for name, terms in means.items()}


def weighted_mean(terms: Sequence[tuple[Tensor, int]]) -> Tensor:
    """It keeps the tensors' type. Integer tensors, such as batch counts, are rounded."""
    first, total = terms[0][0], sum(weight for _, weight in terms)
    is_float = first.is_floating_point()
    mean = torch.zeros_like(first, dtype=first.dtype if is_float else torch.float64)
    for tensor, weight in terms:
        mean.add_(tensor, alpha=weight / total)
    return mean if is_float else mean.round().to(first.dtype)


def check_tensors(tensors: Tensors, zeros: Tensors) -> None:
    for name, tensor in tensors.items():
        if name not in zeros:
            raise BadReply(f"unknown tensor {name}")
        if (tensor.shape, tensor.dtype) != (zeros[name].shape, zeros[name].dtype):
            raise BadReply(f"{name} has the wrong shape or type")
        # Any NaN or infinity carries into the sum, which is far quicker than a test of each value.
        if not tensor.sum().isfinite():
            raise BadReply(f"{name} is NaN or infinite, which a lower learning rate may cure")


def add_up(addends: Iterable[Tensors], zeros: Tensors) -> Tensors:
    """A tensor that a site left out counts as zero."""
    totals = {name: zero.clone() for name, zero in zeros.items()}
    for tensors in addends:
        for name, tensor in tensors.items():
            totals[name] += tensor
    return totals
