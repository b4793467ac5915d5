"""A prior fitted to where an autoencoder puts one class's real images, and to what it misses.

An image x has a code z and a residual r = x - decode(z). The vector v = [z, r Q] joins the code
with the residual's main directions Q. The prior is a mixture of low-rank Gaussians over v, so a
sample decode(z) + (r Q) Q^T gets back the detail that the decoder blurs.

It is fitted from sums alone. Step 0 places the components, the next steps are k-means on z, each
with a power iteration for Q, and the last step takes each component's mean and covariance.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.retired import Grain
from fedgen.tensors import Tensors

STEPS = 5
_DIRECTIONS = 176
_RANK = 64
# A component gets about this many rows from a typical site, so that no sum describes a few images.
_ROWS_PER_SITE = 50


class LatentPrior(nn.Module):
    centres: Tensor  # (K, L)
    basis: Tensor  # (P, R)
    weights: Tensor  # (K,)
    means: Tensor  # (K, L + R)
    factors: Tensor  # (K, rank, L + R)

    def __init__(self, latents: int, pixels: int, max_components: int, grain: Grain | None) -> None:
        super().__init__()
        self.grain = grain
        self.latents, self.pixels, self.max_components = latents, pixels, max_components
        # Empty until fitted, so that they cost nothing in the training rounds.
        for name in ("centres", "basis", "weights", "means", "factors"):
            self.register_buffer(name, torch.zeros(0))

    def _load_from_state_dict(self, state_dict: Tensors, prefix: str, *args: Any) -> None:
        for name, buffer in list(self.named_buffers(recurse=False)):
            if (shape := state_dict.get(prefix + name, buffer).shape) != buffer.shape:
                setattr(self, name, buffer.new_empty(shape))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def zero_sums(self, step: int) -> Tensors:
        components, size = len(self.centres), self.latents + self.basis.shape[-1]
        shapes: dict[str, tuple[int, ...]]
        if step == 0:
            shapes = {"count": (), "count_squared": (), "moments": (2, self.latents)}
        elif step < STEPS - 1:
            shapes = {"count": (components,), "sum": self.centres.shape, "power": self.basis.shape}
        else:
            shapes = {"count": (components,), "sum": (components, size)}
            shapes["outer"] = (components, size, size)
        return {name: torch.zeros(shape) for name, shape in shapes.items()}

    def sums(self, codes: Tensor, residuals: Tensor, step: int, min_count: int) -> Tensors:
        if step == 0:
            count = torch.tensor(float(len(codes)))
            moments = torch.stack([codes.sum(0), codes.square().sum(0)])
            return {"count": count, "count_squared": count**2, "moments": moments}
        if not len(self.centres):
            return {}
        members = F.one_hot(torch.cdist(codes, self.centres).argmin(1), len(self.centres)).T.float()
        members *= members.sum(1, keepdim=True) >= min_count
        if not members.any():
            return {}
        projected = residuals @ self.basis
        if step < STEPS - 1:
            power = residuals.T @ projected
            return {"count": members.sum(1), "sum": members @ codes, "power": power}
        joint = torch.cat([codes, projected], 1)
        outer = torch.stack([joint[is_member].T @ joint[is_member] for is_member in members.bool()])
        return {"count": members.sum(1), "sum": members @ joint, "outer": outer}

    def refit(self, totals: Tensors, step: int) -> None:
        count = totals["count"]
        if not count.any():
            return
        if step == 0:
            self._place(totals)
            return
        used = count > 0
        means = totals["sum"][used] / count[used, None]
        if step < STEPS - 1:
            self.centres, self.basis = means, torch.linalg.qr(totals["power"]).Q.contiguous()
            return
        covariance = totals["outer"][used] / count[used, None, None]
        variances, axes = torch.linalg.eigh(covariance - means[:, :, None] * means[:, None, :])
        factors = (axes * variances.clamp(min=0).sqrt()[:, None, :]).mT[:, -_RANK:]
        self.weights, self.means, self.factors = count[used], means, factors.contiguous()

    def _place(self, totals: Tensors) -> None:
        typical_site = float(totals["count_squared"] / totals["count"])
        components = max(1, min(self.max_components, int(typical_site / _ROWS_PER_SITE)))
        mean, mean_square = totals["moments"] / totals["count"]
        spread = (mean_square - mean**2).clamp(min=0).sqrt()
        self.centres = mean + 0.3 * spread * torch.randn(components, self.latents)
        directions = torch.randn(self.pixels, min(_DIRECTIONS, self.pixels))
        self.basis = torch.linalg.qr(directions).Q.contiguous()

    def sample(self, count: int, decode: Callable[[Tensor], Tensor]) -> Tensor:
        """(count, P). An unfitted prior is the standard normal, with no residual."""
        device = self.weights.device
        if not len(self.weights):
            return decode(torch.randn(count, self.latents, device=device))
        chosen = torch.multinomial(self.weights, count, replacement=True)
        joint = self.means[chosen]
        noise = torch.randn(count, self.factors.shape[1], device=device)
        if self.grain:
            noise = self.grain.with_contrast(noise)
        for component, factor in enumerate(self.factors):
            is_chosen = chosen == component
            joint[is_chosen] += noise[is_chosen] @ factor
        images = decode(joint[:, : self.latents]) + joint[:, self.latents :] @ self.basis.T
        return self.grain.added_to(images) if self.grain else images
