"""FashionMNIST (Xiao, Rasul and Vollgraf)."""

from torchvision import datasets

from fedgen.images.read.torchvision_sets import TorchvisionSet


class FashionMNIST(TorchvisionSet):
    loader = datasets.FashionMNIST
    folder = "FashionMNIST/raw"


SOURCE = FashionMNIST
