"""MNIST, FashionMNIST and CIFAR-10, through torchvision's own loaders."""

import torch
from torchvision import datasets

from fedgen.config.settings import DataSettings
from fedgen.data.images import ImageSet
from fedgen.data.sources import data_root
from fedgen.errors import FedgenError

_IDX_FILES = "the four unzipped IDX files (train-images-idx3-ubyte and so on)"
# The loader, what it needs, and where under the root it looks.
_SETS = {
    "mnist": (datasets.MNIST, _IDX_FILES, "MNIST/raw"),
    "fashion_mnist": (datasets.FashionMNIST, _IDX_FILES, "FashionMNIST/raw"),
    "cifar10": (datasets.CIFAR10, "cifar-10-python.tar.gz", ""),
}


def load_train(data: DataSettings) -> ImageSet:
    return _load(data, train=True)


def load_test(data: DataSettings) -> ImageSet:
    return _load(data, train=False)


def _load(data: DataSettings, *, train: bool) -> ImageSet:
    loader, files, folder = _SETS[data.name]
    root = data_root(data)
    try:
        dataset = loader(root, train=train, download=True)
    except (OSError, RuntimeError, ValueError, AssertionError, EOFError) as error:
        raise FedgenError(
            f"Cannot download or read {data.name} ({str(error).partition(chr(10))[0]}). "
            f"Put {files} in {root / folder}, or set data.root or FEDGEN_DATA."
        ) from None
    pixels = torch.as_tensor(dataset.data)
    pixels = pixels.unsqueeze(1) if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2).contiguous()
    return ImageSet(pixels, torch.as_tensor(dataset.targets), tuple(range(len(dataset.classes))))
