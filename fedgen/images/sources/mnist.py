"""MNIST (LeCun, Cortes and Burges)."""

from torchvision import datasets

from fedgen.images.read.torchvision_sets import TorchvisionSet


class MNIST(TorchvisionSet):
    loader = datasets.MNIST
    folder = "MNIST/raw"


SOURCE = MNIST
