"""A conditional GAN (Mirza and Osindero, 2014) with one hidden layer in each network."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.adversarial import Adversarial, GeneratorNetwork
from fedgen.images.schema import ImageSchema

_FAKES_FOR_MEAN = 8
_MEAN_STEP = 0.1


class CGAN(Adversarial):
    # The discriminator sees images less this. Uncentred, a shared background swamps its steps.
    mean_fake: Tensor

    def __init__(self, schema: ImageSchema, options: Adversarial.Options) -> None:
        super().__init__(schema, options)
        pixels, hidden = math.prod(schema.shape), options.hidden
        body = nn.Sequential(nn.LeakyReLU(0.2), nn.Linear(hidden, pixels))
        self.generator = GeneratorNetwork(options.latents, self.classes, hidden, body)
        self.discriminator = _Discriminator(pixels, self.classes, hidden)
        self.register_buffer("mean_fake", torch.zeros(pixels))

    def discriminate(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        log_odds = self.discriminator((images.flatten(1) - self.mean_fake) / 2, labels)
        return log_odds, torch.zeros_like(log_odds)

    @torch.no_grad()
    def after_step(self) -> None:
        """Fakes of any class, so that the mean tells nothing that the generator does not."""
        labels = torch.randint(self.classes, (_FAKES_FOR_MEAN,), device=self.mean_fake.device)
        self.mean_fake.lerp_(self.generator(labels).mean(0), _MEAN_STEP)


class _Discriminator(nn.Module):
    """Each class adds its own weights to the last layer (Miyato and Koyama, 2018)."""

    def __init__(self, pixels: int, classes: int, hidden: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(pixels, hidden)
        self.verdict = nn.Linear(hidden, 1)
        self.label = nn.Embedding(classes, hidden)
        nn.init.normal_(self.label.weight, std=hidden**-0.5 / 2)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = F.leaky_relu(self.hidden(images), 0.2)
        return self.verdict(features)[:, 0] + (features * self.label(labels)).sum(1)


MODEL = CGAN
