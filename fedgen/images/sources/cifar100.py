"""CIFAR-100 (Krizhevsky, Nair and Hinton), with its 100 fine classes."""

from torchvision import datasets

from fedgen.images.read.torchvision_sets import TorchvisionSet


class CIFAR100(TorchvisionSet):
    loader = datasets.CIFAR100
    files = "cifar-100-python.tar.gz"


SOURCE = CIFAR100
