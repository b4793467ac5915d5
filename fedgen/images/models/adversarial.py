"""What the image GANs share. Generator and discriminator take one step each on every batch."""

from abc import abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.learning.examples import Batch
from fedgen.learning.model import ImageGenerator, Objective, centred

# Little momentum, since each network's target moves (Radford et al., 2016).
_BETAS = (0.5, 0.999)


class Adversarial(ImageGenerator):
    """Both networks are in the state, so both are averaged.

    Fakes take the labels of the real batch. Were they drawn from all classes, a site's
    discriminator would learn that every class which the site lacks is fake.
    """

    class Options(Section):
        latents: PositiveInt
        hidden: PositiveInt
        instance_noise: NonNegativeFloat

    examples_per_round = 30_000
    generator: "GeneratorNetwork"
    discriminator: nn.Module

    def __init__(self, schema: Any, options: Options) -> None:
        super().__init__(schema, options)
        self.classes = len(schema.classes)

    @abstractmethod
    def discriminate(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds that each image is real, and a loss for both networks. Each is (N,)."""

    def objectives(self) -> list[Objective]:
        discriminator, generator = (
            list(self.discriminator.parameters()),
            list(self.generator.parameters()),
        )
        return [
            Objective("discriminator_loss", discriminator, self._discriminator_loss, _BETAS),
            Objective("generator_loss", generator, self._generator_loss, _BETAS),
        ]

    def generate(self, labels: Tensor) -> Tensor:
        return (self._fakes(labels) + 1) / 2

    def _discriminator_loss(self, batch: Batch) -> Tensor:
        """-log D(x) - log(1 - D(G(z)))."""
        with torch.no_grad():
            fakes = self._fakes(batch.labels)
        both = self._noisy(torch.cat([centred(batch.features), fakes]))
        log_odds, shared = self.discriminate(both, batch.labels.repeat(2))
        of_real, of_fake = log_odds.chunk(2)
        # The class loss uses real images only, or the two networks could agree on fake cues.
        return F.softplus(-of_real) + F.softplus(of_fake) + shared.chunk(2)[0]

    def _generator_loss(self, batch: Batch) -> Tensor:
        """-log D(G(z)), which keeps its gradient when the discriminator is winning."""
        log_odds, shared = self.discriminate(self._noisy(self._fakes(batch.labels)), batch.labels)
        return F.softplus(-log_odds) + shared

    def _fakes(self, labels: Tensor) -> Tensor:
        return self.generator(labels).view(-1, *self.schema.shape)

    def _noisy(self, images: Tensor) -> Tensor:
        """Noise makes real and fake overlap, which steadies training (Sønderby et al., 2017)."""
        deviation = self.options.instance_noise
        return images + deviation * torch.randn_like(images) if deviation else images


class GeneratorNetwork(nn.Module):
    """Labels to images in [-1, 1]: one layer in which every unit keeps its noise, then `body`.

    Early in training the quickest gain is to ignore the noise and draw one image. Batch norm
    prevents that, but its statistics describe one site's classes and need more than one example.
    For standard normal codes, weights of length 1 (Salimans and Kingma, 2016) have that effect.
    """

    def __init__(self, latents: int, classes: int, units: int, body: nn.Module) -> None:
        super().__init__()
        self.noise = nn.Linear(latents, units, bias=False)
        self.label = nn.Embedding(classes, units)
        nn.init.normal_(self.label.weight, std=0.5)
        self.body = body

    def forward(self, labels: Tensor) -> Tensor:
        codes = torch.randn(len(labels), self.noise.in_features, device=labels.device)
        return self.body(
            F.linear(codes, F.normalize(self.noise.weight)) + self.label(labels)
        ).tanh()
