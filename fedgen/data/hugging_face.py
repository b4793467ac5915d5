"""Hugging Face data sets, in the forms that fedgen reads. Whoever has one has the library."""

import sys
from typing import Any

import numpy as np

from fedgen.errors import FedgenError


def plain_data(given: Any) -> Any:
    """Returns a Hugging Face data set as a DataFrame or `ImagePairs`, and anything else as is."""
    datasets = sys.modules.get("datasets")
    if datasets is None or not hasattr(datasets, "IterableDatasetDict"):  # or a user's module
        return given
    if isinstance(given, datasets.DatasetDict | datasets.IterableDatasetDict):
        raise FedgenError(f"Give one split of a {type(given).__name__}: {' or '.join(given)}.")
    if isinstance(given, datasets.IterableDataset):
        given = datasets.Dataset.from_list(list(given), given.features)
    if not isinstance(given, datasets.Dataset):
        return given
    images = [name for name, feature in given.features.items() if _is_image(feature)]
    if not images:
        return given.with_format("pandas")[:]
    others = {name: feature for name, feature in given.features.items() if name not in images}
    labels = (
        [name for name in others if name in ("label", "labels")]
        or [name for name, feature in others.items() if isinstance(feature, datasets.ClassLabel)]
        or list(others)
    )
    if len(images) != 1 or len(labels) != 1:
        raise FedgenError(
            f"The data set has the columns {', '.join(given.features)}. "
            "Keep one of images and one of labels, with select_columns."
        )
    return ImagePairs(given.with_format(None).select_columns([*images, *labels]))


def _is_image(feature: Any) -> bool:
    """A picture, an array of two or three dimensions, or a list of lists."""
    is_nested = hasattr(getattr(feature, "feature", None), "feature")
    return is_nested or type(feature).__name__ in ("Image", "Array2D", "Array3D")


class ImagePairs:
    """The items `(image, label)` of a data set with those two columns."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, number: int) -> tuple[Any, Any]:
        row = self._dataset[number]
        image, label = (row[name] for name in self._dataset.column_names)
        if isinstance(image, list):  # Lists do not say that they held bytes.
            image = np.asarray(image)
            if image.dtype.kind == "i" and image.min() >= 0 and image.max() <= 255:
                image = image.astype(np.uint8)
        return image, label
