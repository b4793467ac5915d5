"""scikit-learn's 1,797 digits of 8x8 pixels. Every fifth image is a test image."""

import numpy as np
import torch
from sklearn.datasets import load_digits

from fedgen.data.source import Source
from fedgen.images.read.image_sets import ImageSet


class Digits(Source):
    def load_train(self) -> ImageSet:
        return _load(test=False)

    def load_test(self) -> ImageSet:
        return _load(test=True)


def _load(*, test: bool) -> ImageSet:
    digits = load_digits()
    pixels = torch.from_numpy(digits.images * (255 / 16)).round().to(torch.uint8).unsqueeze(1)
    images = ImageSet(pixels, torch.from_numpy(digits.target).long(), tuple(range(10)))
    return images.take(np.flatnonzero((np.arange(len(images)) % 5 == 0) == test))


SOURCE = Digits
