"""The usual random changes to a classifier's training images. Each image gets its own draw."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from fedgen.learning.examples import Batch

# The padding before a crop, as a share of the side: the usual 4 pixels of 32.
_PADDING = 1 / 8


def augmented(batch: Batch, changes: Collection[str]) -> Batch:
    """Rows of a table and a backbone's features stay as they are."""
    if not batch.has_images:
        return batch
    images = batch.features
    if "crop" in changes:
        images = _cropped(images)
    if "flip" in changes:
        is_flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
        images = torch.where(is_flipped, images.flip(3), images)
    return Batch(images, batch.labels)


def _cropped(images: Tensor) -> Tensor:
    """Pads with black, and cuts out a random window of the old size."""
    return _shifted(_shifted(images).mT).mT.contiguous()


def _shifted(images: Tensor) -> Tensor:
    """Along the last dimension."""
    side = images.shape[-1]
    padding = round(side * _PADDING)
    starts = torch.randint(2 * padding + 1, (len(images), 1, 1, 1), device=images.device)
    window = starts + torch.arange(side, device=images.device)
    return F.pad(images, (padding, padding)).gather(3, window.expand(images.shape))
