"""How synthetic examples enter a classifier's batches.

A site that holds one class could tell it from the synthetic classes by texture alone. Blending
real images with synthetic ones, and adding noise to both, takes that shortcut away.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from fedgen.learning.examples import Batch, Examples

Prepare = Callable[[Batch], Batch]


def replay_share(labels: Tensor, classes: int) -> float:
    """The share of a site's batches that get synthetic examples. It is 0 for even classes."""
    shares = labels.bincount(minlength=classes) / max(1, len(labels))
    lacking = float((1 / classes - shares).clamp(min=0).sum())
    return min(1.0, 2 * lacking * classes / max(1, classes - 1))


def with_noise(batch: Batch, deviation: float) -> Batch:
    """Gaussian pixel noise, as a share of the full range. Rows of a table stay as they are.

    Each image gets from none to twice `deviation`, or a clean one would be strange to the model.
    """
    if not deviation or not batch.has_images:
        return batch
    pixels = batch.features.float()
    deviations = torch.rand_like(pixels[:, :1, :1, :1]) * (2 * 255 * deviation)
    noisy = pixels.addcmul(torch.randn_like(pixels), deviations)
    return Batch(noisy.clamp_(0, 255), batch.labels)


def with_replay(real: Batch, pool: Examples, classes: int) -> Batch:
    """A batch twice the size, whose second half is synthetic. Labels become probabilities."""

    def draw() -> Batch:
        return pool.batch(torch.randint(len(pool), real.labels.shape), real.labels.device)

    def soft(batch: Batch) -> Batch:
        return Batch(batch.features, F.one_hot(batch.labels, classes).float())

    first, second = soft(real), soft(draw())
    if real.has_images:
        partner = soft(draw())
        share = torch.rand(len(real.labels), 1, device=real.labels.device)
        first = Batch(
            torch.lerp(partner.features.float(), real.features.float(), share[:, :, None, None]),
            torch.lerp(partner.labels, first.labels, share),
        )
    return Batch(*map(torch.cat, zip(first, second, strict=True)))


def with_share(real: Batch, pool: Examples, share: float) -> Batch:
    """Appends synthetic examples until they are this share of the batch. None is blended."""
    # Rounded at random, so that a small batch has the share too, on average.
    count = int(len(real.labels) * share / (1 - share) + float(torch.rand(())))
    drawn = pool.batch(torch.randint(len(pool), (count,)), real.labels.device)
    return Batch(*map(torch.cat, zip(real, drawn, strict=True)))
