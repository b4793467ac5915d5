"""What the image VAEs share: the evidence lower bound, and sampling through a fitted prior."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.images.models.latent_prior import STEPS, LatentPrior
from fedgen.images.models.retired import Grain, Variety
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import ImageGenerator, Objective, intensities
from fedgen.tensors import Tensors, prefixed, under

# Bounds the memory that one class takes at a site. Past it, every n-th image counts.
_MAX_ROWS_IN_SUMS = 20_000


class Autoencoder(ImageGenerator):
    class Options(Section):
        latents: PositiveInt
        hidden: PositiveInt
        kl_weight: NonNegativeFloat
        prior_components: NonNegativeInt
        reconstruction: Literal["cross_entropy", "squared"] = "cross_entropy"
        # True only in the files of earlier releases.
        grain: bool = False
        variety: bool = False

    def __init__(self, schema: Any, options: Options) -> None:
        super().__init__(schema, options)
        self.pixels = math.prod(schema.shape)
        self.conditions = len(schema.classes) if self.labelled else 1
        self.priors = nn.ModuleList(
            LatentPrior(
                *(options.latents, self.pixels, options.prior_components),
                Grain(schema.shape) if options.grain and options.prior_components else None,
            )
            for _ in range(self.conditions)
        )
        self.variety = Variety(schema.shape, self.conditions) if options.variety else None

    @abstractmethod
    def encode(self, images: Tensor, conditions: Tensor) -> Tensor:
        """(N, C, H, W) in [0, 1] to the posterior's mean and log-variance, (N, 2 * latents)."""

    @abstractmethod
    def decode(self, codes: Tensor, conditions: Tensor) -> Tensor:
        """(N, latents) to each pixel's logit, (N, C * H * W)."""

    def objectives(self) -> list[Objective]:
        return [Objective("loss", list(self.parameters()), self._loss)]

    def _loss(self, batch: Batch) -> Tensor:
        """The pixels' summed reconstruction error + kl_weight * KL(q(z | x, y) || N(0, I))."""
        images, conditions = intensities(batch.features), self._conditions(batch.labels)
        mean, log_variance = self.encode(images, conditions).chunk(2, dim=1)
        log_variance = log_variance.clamp(-20, 10)
        codes = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        logits, pixels = self.decode(codes, conditions), images.flatten(1)
        if self.options.reconstruction == "squared":
            misfit = (logits.sigmoid() - pixels).square()
        else:
            misfit = F.binary_cross_entropy_with_logits(logits, pixels, reduction="none")
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return misfit.sum(1) + self.options.kl_weight * divergence

    def generate(self, labels: Tensor) -> Tensor:
        conditions = self._conditions(labels)
        images = torch.empty(len(labels), self.pixels, device=labels.device)
        for condition in conditions.unique().tolist():
            is_chosen = conditions == condition
            drawn = self._from_prior(condition, int(is_chosen.sum()))
            images[is_chosen] = self.variety.varied(drawn, condition) if self.variety else drawn
        return images

    def refit_steps(self) -> int:
        return STEPS if self.options.prior_components else 0

    def zero_sums(self, step: int) -> Tensors:
        blank: Tensors = {}
        for condition in range(self.conditions):
            blank |= prefixed(f"{condition}.", self._prior(condition).zero_sums(step))
        return blank

    @torch.no_grad()
    def sums(self, examples: Examples, step: int, min_count: int) -> Tensors:
        totals: Tensors = {}
        for condition in range(self.conditions):
            of_condition = examples.subset(self._conditions(examples.labels) == condition)
            if len(of_condition) >= min_count:
                of_condition = of_condition.subset(
                    torch.arange(0, len(of_condition), -(-len(of_condition) // _MAX_ROWS_IN_SUMS))
                )
                batches = [
                    self._reconstructed(batch) for batch in of_condition.in_order(self.device)
                ]
                codes, residuals = map(torch.cat, zip(*batches, strict=True))
                sums = self._prior(condition).sums(codes, residuals, step, min_count)
                totals |= prefixed(f"{condition}.", sums)
        return totals

    @torch.no_grad()
    def refit(self, totals: Tensors, step: int) -> None:
        for condition in range(self.conditions):
            self._prior(condition).refit(under(f"{condition}.", totals), step)

    def _from_prior(self, condition: int, count: int) -> Tensor:
        conditions = torch.full((count,), condition, device=self.device)
        return self._prior(condition).sample(
            count, partial(self._mean_image, conditions=conditions)
        )

    def _reconstructed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The images' codes, and what the decoder leaves out."""
        images, conditions = intensities(batch.features), self._conditions(batch.labels)
        codes = self.encode(images, conditions).chunk(2, dim=1)[0]
        return codes, images.flatten(1) - self._mean_image(codes, conditions)

    def _mean_image(self, codes: Tensor, conditions: Tensor) -> Tensor:
        return self.decode(codes, conditions).sigmoid()

    def _conditions(self, labels: Tensor) -> Tensor:
        return labels if self.labelled else torch.zeros_like(labels)

    def _prior(self, condition: int) -> LatentPrior:
        return cast(LatentPrior, self.priors[condition])
