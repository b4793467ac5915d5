"""Generators that the coordinator fits to a few noisy sums, with no training at the sites."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fedgen.learning.examples import Examples
from fedgen.learning.model import Generator, Objective
from fedgen.tensors import Tensors


class Measurement(NamedTuple):
    question: Tensors
    sums: Tensors
    # Of the Gaussian noise in each cell of the sums.
    deviation: float


class FittedToSums(Generator):
    """Each of its rounds is one exchange: the coordinator asks, and the sites measure."""

    def objectives(self) -> list[Objective]:
        return []

    @abstractmethod
    def portions(self, rounds: int) -> Sequence[float]:
        """Each round's part of the generator's budget. Only their ratios count."""

    @abstractmethod
    def ask(self, earlier: Sequence[Measurement], deviation: float) -> Tensors:
        """What the sites need for the next round, whose total will have this noise."""

    @abstractmethod
    def measure(self, examples: Examples, step: int, question: Tensors) -> Tensors:
        """Sums in float64. One row may move them all together by an L2 norm of 1 at most.

        That must hold for any question, because the privacy guarantee rests on it. A site calls it
        on an unfitted model, and the coordinator on no examples, to learn the shapes.
        """

    def no_examples(self) -> Examples:
        """None at all, but in the shape of a site's."""
        return self.draw(1).subset(torch.zeros(0, dtype=torch.int64))

    @abstractmethod
    def fit(self, measurements: Sequence[Measurement]) -> None:
        """Set the weights, after the last round."""


def clipped(vectors: Tensor, bound: float) -> Tensor:
    """Each row of (N, D), scaled down to an L2 norm of `bound` if it is longer."""
    vectors = vectors.double().nan_to_num(0, 0, 0)
    return vectors * (bound / vectors.norm(dim=1, keepdim=True)).clamp(max=1)
