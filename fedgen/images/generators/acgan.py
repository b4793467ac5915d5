"""An auxiliary-classifier GAN (Odena et al., 2017) with DCGAN's layers.

The discriminator is not told the label. It names the class, and the generator helps it to.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.images.models.adversarial import Adversarial, GeneratorNetwork
from fedgen.images.models.convolutions import growing, seed_size, shrinking
from fedgen.images.schema import ImageSchema


class ACGAN(Adversarial):
    def __init__(self, schema: ImageSchema, options: Adversarial.Options) -> None:
        super().__init__(schema, options)
        shape, width = schema.shape, options.hidden
        body = growing(shape, width)
        self.generator = GeneratorNetwork(
            options.latents, self.classes, seed_size(shape, width), body
        )
        self.discriminator = shrinking(shape, width, 1 + self.classes, normalise=True)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)

    def discriminate(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        verdicts = self.discriminator(images)
        return verdicts[:, 0], F.cross_entropy(verdicts[:, 1:], labels, reduction="none")


MODEL = ACGAN
