"""A class-conditional diffusion model, trained by flow matching (Lipman et al., 2023).

An image x and noise e are mixed as z = t x + (1 - t) e. The network predicts x from z, t and the
label, which gives the velocity (x - z) / (1 - t). Sampling goes from t = 0 to t = 1 in a few steps.
"""

import math
from itertools import pairwise

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

from fedgen.config.settings import Section, Share
from fedgen.images.models.denoiser import Denoiser
from fedgen.images.schema import ImageSchema
from fedgen.learning.examples import Batch
from fedgen.learning.model import ImageGenerator, Objective, centred

# The share of examples that train without their label, for guidance (Ho and Salimans, 2022).
_LABEL_DROPOUT = 0.1
# Training dwells on the noisier times, at which an image's outline is decided.
_TYPICAL_LOG_ODDS = -1.2
# Bounds the loss's weight 1 / (1 - t)^2.
_MIN_NOISE = 0.3
_MAX_DECAY = 0.999
_STEP_GROWTH = 1.5


class Diffusion(ImageGenerator):
    class Options(Section):
        hidden: PositiveInt
        width: PositiveInt
        levels: PositiveInt
        blocks: PositiveInt
        steps: PositiveInt
        guidance: NonNegativeFloat
        # New noise in each sampling step washes out earlier errors, and costs variety.
        fresh_noise: Share = 0.6  # As in the stored models that lack the key.

    examples_per_round = 30_000
    # Buffers, so that every strategy takes their plain mean.
    average: Tensor  # of the network's weights over recent steps, as one vector
    updates: Tensor

    def __init__(self, schema: ImageSchema, options: Options) -> None:
        super().__init__(schema, options)
        self.no_label = len(schema.classes)
        sizes = options.model_dump(include={"hidden", "width", "levels", "blocks"})
        self.network = Denoiser(schema.shape, self.no_label + 1, **sizes)
        self.register_buffer("average", parameters_to_vector(self.network.parameters()).detach())
        self.register_buffer("updates", torch.zeros(()))

    def objectives(self) -> list[Objective]:
        return [Objective("loss", list(self.parameters()), self._loss, betas=(0.9, 0.99))]

    def _loss(self, batch: Batch) -> Tensor:
        """The squared error of the velocity, as a mean over the pixels."""
        images, labels = centred(batch.features), batch.labels
        if self._has_classes:
            dropped = torch.rand(len(labels), device=labels.device) < _LABEL_DROPOUT
            labels = labels.masked_fill(dropped, self.no_label)
        times = (torch.randn(len(labels), device=labels.device) + _TYPICAL_LOG_ODDS).sigmoid()
        mixed = torch.lerp(torch.randn_like(images), images, times[:, None, None, None])
        predicted, draft = self.network(mixed, times, labels)
        # Without a loss of its own the draft leaves all to the convolutions, and outlines break.
        errors = (predicted - images).square() + (draft - images).square()
        return errors.flatten(1).mean(1) / (1 - times).clamp(min=_MIN_NOISE).square()

    @torch.no_grad()
    def after_step(self) -> None:
        """The average spans about the last tenth of the steps, so a short run is not held back."""
        self.updates += 1
        decay = (self.updates / (self.updates + 9)).clamp(max=_MAX_DECAY)
        self.average.lerp_(parameters_to_vector(self.network.parameters()), 1 - decay)

    def generate(self, labels: Tensor) -> Tensor:
        """DDIM steps (Song et al., 2021), shortest where the noise is greatest."""
        weights = self._averaged_weights()
        steps, fresh = self.options.steps, self.options.fresh_noise
        mixed = torch.randn(len(labels), *self.schema.shape, device=labels.device)
        for now, then in pairwise((step / steps) ** _STEP_GROWTH for step in range(steps + 1)):
            times = torch.full(labels.shape, now, device=labels.device)
            images = self._predict(weights, mixed, times, labels)
            noise = (mixed - now * images) / (1 - now)
            noise = math.sqrt(1 - fresh**2) * noise + fresh * torch.randn_like(noise)
            mixed = noise.lerp(images, then)
        return (mixed + 1) / 2

    def _predict(
        self, weights: dict[str, Tensor], mixed: Tensor, times: Tensor, labels: Tensor
    ) -> Tensor:
        images = functional_call(self.network, weights, (mixed, times, labels))[0]
        if self.options.guidance and self._has_classes:
            blank = torch.full_like(labels, self.no_label)
            of_any_class = functional_call(self.network, weights, (mixed, times, blank))[0]
            images = images + self.options.guidance * (images - of_any_class)
        return images.clamp(-1, 1)

    def _averaged_weights(self) -> dict[str, Tensor]:
        named = dict(self.network.named_parameters())
        pieces = self.average.split([weight.numel() for weight in named.values()])
        return {name: piece.view_as(named[name]) for name, piece in zip(named, pieces, strict=True)}

    @property
    def _has_classes(self) -> bool:
        """With one class, as most class experts have, there is nothing to guide away from."""
        return self.no_label > 1


MODEL = Diffusion
