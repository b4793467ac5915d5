"""CIFAR-10 (Krizhevsky, Nair and Hinton)."""

from torchvision import datasets

from fedgen.images.read.torchvision_sets import TorchvisionSet


class CIFAR10(TorchvisionSet):
    loader = datasets.CIFAR10
    files = "cifar-10-python.tar.gz"


SOURCE = CIFAR10
