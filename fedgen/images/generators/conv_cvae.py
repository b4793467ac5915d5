"""A conditional VAE whose encoder and decoder are strided convolutions."""

from torch import Tensor, nn

from fedgen.images.models.autoencoder import Autoencoder
from fedgen.images.models.convolutions import growing, seed_size, shrinking
from fedgen.images.schema import ImageSchema


class ConvCVAE(Autoencoder):
    def __init__(self, schema: ImageSchema, options: Autoencoder.Options) -> None:
        super().__init__(schema, options)
        posterior = 2 * options.latents
        self.encoder = shrinking(schema.shape, options.hidden, posterior, normalise=False)
        self.class_shift = nn.Embedding(self.conditions, posterior)
        nn.init.zeros_(self.class_shift.weight)
        size = seed_size(schema.shape, options.hidden)
        self.code_seed = nn.Linear(options.latents, size)
        self.class_seed = nn.Embedding(self.conditions, size)
        nn.init.normal_(self.class_seed.weight, std=0.5)
        self.decoder = growing(schema.shape, options.hidden)

    def encode(self, images: Tensor, conditions: Tensor) -> Tensor:
        return self.encoder(2 * images - 1) + self.class_shift(conditions)

    def decode(self, codes: Tensor, conditions: Tensor) -> Tensor:
        return self.decoder(self.code_seed(codes) + self.class_seed(conditions)).flatten(1)


MODEL = ConvCVAE
