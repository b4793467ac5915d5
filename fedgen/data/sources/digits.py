"""scikit-learn's 1,797 digits of 8x8 pixels. Every fifth image is a test image."""

import numpy as np
import torch
from sklearn.datasets import load_digits

from fedgen.config.settings import DataSettings
from fedgen.data.images import ImageSet


def load_train(data: DataSettings) -> ImageSet:
    return _load(test=False)


def load_test(data: DataSettings) -> ImageSet:
    return _load(test=True)


def _load(*, test: bool) -> ImageSet:
    digits = load_digits()
    pixels = torch.from_numpy(digits.images * (255 / 16)).round().to(torch.uint8).unsqueeze(1)
    images = ImageSet(pixels, torch.from_numpy(digits.target).long(), tuple(range(10)))
    return images.take(np.flatnonzero((np.arange(len(images)) % 5 == 0) == test))
