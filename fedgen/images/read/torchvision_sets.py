"""Named image sets, through torchvision's own loaders."""

from typing import Any, ClassVar

import torch

from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.images.read.image_sets import ImageSet


class TorchvisionSet(Source):
    loader: ClassVar[Any]
    # What the loader needs, and where under the root it looks.
    files = "the four unzipped IDX files (train-images-idx3-ubyte and so on)"
    folder = ""

    def load_train(self) -> ImageSet:
        return self._load(train=True)

    def load_test(self) -> ImageSet:
        return self._load(train=False)

    def _load(self, *, train: bool) -> ImageSet:
        try:
            dataset = self.loader(self.root, train=train, download=True)
        except (OSError, RuntimeError, ValueError, AssertionError, EOFError) as error:
            raise FedgenError(
                f"Cannot download or read {self.data.name} ({str(error).partition(chr(10))[0]}). "
                f"Put {self.files} in {self.root / self.folder}, or set data.root or FEDGEN_DATA."
            ) from None
        pixels, classes = torch.as_tensor(dataset.data), tuple(range(len(dataset.classes)))
        pixels = pixels.unsqueeze(1) if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)
        return ImageSet(pixels.contiguous(), torch.as_tensor(dataset.targets), classes)
