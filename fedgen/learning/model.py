"""What a model tells the one training loop and the one round loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.learning.examples import Batch, Examples
from fedgen.tensors import Tensors

_MAX_DRAWN_BYTES = 2**30


@dataclass(frozen=True)
class Objective:
    """One optimiser step on each batch. A GAN has two."""

    name: str
    parameters: Sequence[nn.Parameter]
    loss: Callable[[Batch], Tensor]  # one value an example, or their mean
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    rate_scale: float = 1.0  # multiplies the learning rate


class Model(nn.Module, ABC):
    """Built from the agreed schema and its options alone, so every site builds the same one."""

    modalities: ClassVar[tuple[str, ...]]
    Options: ClassVar[type[Section]] = Section
    # With `local_epochs` unset, small data sets are repeated until a round has seen this many.
    examples_per_round: ClassVar[int] = 10_000
    # The norm to which DP-SGD clips a record's gradient, unless the settings give one.
    default_clip = 1.0
    # A round that reads a share of the rows reads at least this many, so that no share narrows an
    # update down to a few. A site raises it to its `min_count`.
    fewest_rows = 100
    # If a model sets `rows_at_all_sites`, an epoch is a random part of them: the same share of each
    # site's, and about `rows_an_epoch` in all.
    rows_at_all_sites: float | None = None
    rows_an_epoch = 10_000

    def __init__(self, schema: Any, options: Any) -> None:
        super().__init__()
        self.schema = schema
        self.options = options

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @abstractmethod
    def objectives(self) -> list[Objective]: ...

    def epoch_size(self, rows: int) -> int:
        """How many of a site's rows `batches` reads."""
        if self.rows_at_all_sites is None:
            return rows
        share = self.rows_an_epoch / self.rows_at_all_sites
        return min(rows, max(math.ceil(rows * share), self.fewest_rows))

    def batches(self, examples: Examples, size: int) -> Iterator[Batch]:
        """One epoch. Sizes differ by one at most, so there is no stray last batch."""
        if self.rows_at_all_sites is not None:
            chosen = torch.randperm(len(examples))[: self.epoch_size(len(examples))]
            examples = examples.subset(chosen)
        for indices in torch.randperm(len(examples)).tensor_split(-(-len(examples) // size)):
            yield examples.batch(indices, self.device)

    def after_step(self) -> None:
        """Called after all objectives have stepped on a batch."""

    def parts(self) -> dict[str, "Model"]:
        """The pieces that are trained and averaged apart, by the prefix of their tensors."""
        return {"": self}

    def examples_for(self, part: str, examples: Examples) -> Examples:
        return examples

    # Some tensors follow in closed form from sums over all rows, which no split can skew.

    def refit_steps(self) -> int:
        return 0

    def zero_sums(self, step: int) -> Tensors:
        """Zeros with the names and shapes of what `sums` may return."""
        return {}

    def sums(self, examples: Examples, step: int, min_count: int) -> Tensors:
        """At a site. A sum over fewer than `min_count` rows must be left out."""
        return {}

    def refit(self, totals: Tensors, step: int) -> None:
        """At the coordinator, with the sites' sums added up."""


class Generator(Model):
    # Whether its samples carry labels that a classifier can learn from.
    labelled: ClassVar[bool] = True

    @abstractmethod
    def draw(self, count: int) -> Examples:
        """A synthetic set, encoded as the schema encodes real rows. Call it in eval mode."""

    def within_memory(self, count: int) -> int:
        """Caps a default size that follows the data's, which may be larger than memory."""
        return count


class ImageGenerator(Generator):
    modalities = ("images",)

    @abstractmethod
    def generate(self, labels: Tensor) -> Tensor:
        """One image for each label, (N, C * H * W) or (N, C, H, W), in [0, 1]."""

    @torch.no_grad()
    def images(self, labels: Tensor) -> Tensor:
        chunks = labels.to(self.device).split(1024)
        return torch.cat([self.schema.from_intensities(self.generate(c)).cpu() for c in chunks])

    def examples_for(self, part: str, examples: Examples) -> Examples:
        return self.schema.for_generator(examples)

    def labels_in_turn(self, count: int) -> Tensor:
        labels = self.schema.generated_labels
        return labels[torch.arange(count) % len(labels)]

    def draw(self, count: int) -> Examples:
        labels = self.labels_in_turn(count)
        return Examples.of(self.images(labels), labels)

    def within_memory(self, count: int) -> int:
        return min(count, _MAX_DRAWN_BYTES // math.prod(self.schema.shape))


def intensities(pixels: Tensor) -> Tensor:
    """uint8 to [0, 1]."""
    return pixels.float() / 255


def centred(pixels: Tensor) -> Tensor:
    """uint8 to [-1, 1]."""
    return pixels.float() / 127.5 - 1
