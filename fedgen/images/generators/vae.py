"""An unconditional VAE (Kingma and Welling, 2013): the CVAE with one condition for all classes."""

from fedgen.images.generators.cvae import CVAE


class VAE(CVAE):
    labelled = False


MODEL = VAE
