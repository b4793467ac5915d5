"""How close generated images are to real ones, in pixels and in a judge's features."""

import torch
from torch import Tensor

# Neighbours that set the radius around each point, as in Kynkäänniemi et al. (2019).
NEIGHBOURS = 3


def pixel_emd(real: Tensor, generated: Tensor) -> float:
    """The mean 1-D Wasserstein distance between paired uint8 images' values, scaled to [-1, 1].

    For two sets of equal size it is the mean gap between their sorted values.
    """
    first, second = (images.flatten(1).numpy().copy() for images in (real, generated))
    for values in (first, second):
        values.sort(axis=1, kind="stable")  # a radix sort
    return float(abs(first.astype("int16") - second).mean()) / 127.5


def frechet_distance(real: Tensor, generated: Tensor) -> float:
    """|m1 - m2|^2 + tr(S1 + S2 - 2 (S1 S2)^(1/2)) for features (N, D) and (M, D).

    With S = A^T A, the trace of the root is the sum of the singular values of A1 A2^T. That needs
    no matrix root, which fails for the singular covariances of small sets.
    """
    real, generated = real.double(), generated.double()
    first, second = (
        torch.linalg.qr((features - features.mean(0)) / (len(features) - 1) ** 0.5, "r").R
        for features in (real, generated)
    )
    shift = (real.mean(0) - generated.mean(0)).square().sum()
    spread = first.square().sum() + second.square().sum()
    return max(0.0, float(shift + spread - 2 * torch.linalg.svdvals(first @ second.T).sum()))


def precision_and_recall(real: Tensor, generated: Tensor) -> tuple[float, float]:
    """The share of generated points that lie among the real ones, and the reverse."""
    distances = torch.cdist(real, generated)
    precise = (distances <= _radii(real)[:, None]).any(0)
    recalled = (distances <= _radii(generated)).any(1)
    return float(precise.double().mean()), float(recalled.double().mean())


def _radii(points: Tensor) -> Tensor:
    # The nearest point is the point itself.
    return torch.cdist(points, points).topk(NEIGHBOURS + 1, largest=False).values[:, -1]
