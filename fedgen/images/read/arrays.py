"""Images that a user holds as arrays, in memory or in an `.npz` file."""

import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fedgen.data.hugging_face import plain_data
from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.images.read import pictures
from fedgen.images.read.image_sets import ImageSet

MAX_UNPACKED_BYTES = 8 * 2**30
# More are measurements or identifiers, and not classes.
_MAX_CLASSES = 2000


class ImageSource(Source):
    """The base of a plug-in that gives `(images, labels)`, or a torch `Dataset` of such pairs."""

    modality = "images"

    @abstractmethod
    def train(self) -> Any: ...

    def test(self) -> Any:
        return None

    def load_train(self) -> ImageSet:
        return image_set(self.train(), f"data={self.data.name}")

    def load_test(self) -> ImageSet | None:
        given = self.test()
        return None if given is None else image_set(given, f"The test set of data={self.data.name}")


def is_pair(given: Any) -> bool:
    """Whether it is `(images, labels)`, and not two sites or two examples."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return False
    return isinstance(given[0], np.ndarray | torch.Tensor)


def image_set(given: Any, origin: str) -> ImageSet:
    """From `(images, labels)`, or a `Dataset` of `(image, label)`. Errors name `origin`."""
    try:
        images, labels = map(_array, given) if is_pair(given) else _stacked(plain_data(given))
        pixels, labels = _channels_first(_as_uint8(images)), _as_labels(labels)
        if len(pixels) != len(labels) or not len(labels):
            raise ValueError(f"it has {len(pixels)} images and {len(labels)} labels")
        classes, ids = np.unique(labels, return_inverse=True)
        if len(classes) > _MAX_CLASSES:
            raise ValueError(f"it has {len(classes)} classes, and the limit is {_MAX_CLASSES}")
    except ValueError as error:
        raise FedgenError(f"{origin}: {error}.") from None
    return ImageSet(
        torch.from_numpy(np.require(pixels, requirements=["C", "W"])),
        torch.from_numpy(ids.astype(np.int64)),
        tuple(classes.tolist()),
    )


def read_npz(path: Path, prefixes: Iterable[str]) -> ImageSet | None:
    """`PREFIXimages` and `PREFIXlabels`, for the first prefix that the file has."""
    with _opened(path) as file:
        for prefix in prefixes:
            if (images := f"{prefix}images") in file.files:
                if (labels := f"{prefix}labels") not in file.files:
                    raise FedgenError(f"{path} has {images}, but no array called {labels}.")
                pair = file[images], file[labels]
                if not all(isinstance(entry, np.ndarray) for entry in pair):
                    raise ValueError  # NumPy gives the bytes of an entry that is no array.
                return image_set(pair, str(path))
    return None


def write_npz(path: Path, images: ImageSet) -> None:
    labels = np.asarray(images.classes)[images.labels.numpy()]
    np.savez(path, images=images.pixels.permute(0, 2, 3, 1).numpy(), labels=labels)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            entries = file.zip.infolist() if file.zip else []
            if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
                raise FedgenError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB.")
            yield file
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        MemoryError,
        RuntimeError,
        ValueError,
    ) as error:
        if "allow_pickle" in str(error):
            raise FedgenError(
                f"{path} holds Python objects, which fedgen never unpickles. Save the images as "
                "one uint8 array, and the labels as integers or with astype(str)."
            ) from None
        raise FedgenError(f"{path} is damaged, or is no .npz file of arrays.") from None


def _stacked(dataset: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(dataset, torch.utils.data.IterableDataset):
        items = iter(dataset)
    elif hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__"):
        items = (dataset[number] for number in range(len(dataset)))
    else:
        raise ValueError(f"give (images, labels) or a Dataset, not a {type(dataset).__name__}")
    images: list[np.ndarray] = []
    labels = []
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ValueError("each of its items must be a pair (image, label)")
        image = pictures.plain(item[0]) if isinstance(item[0], Image.Image) else item[0]
        images.append(_as_uint8(_array(image)))
        labels.append(_array(item[1]))
        if images[-1].shape != images[0].shape:
            shapes = f"{images[0].shape} and {images[-1].shape}"
            raise ValueError(f"its images have the shapes {shapes}. Resize them to one")
    if not images:
        raise ValueError("it has no images")
    return np.stack(images), np.stack(labels)


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)


def _as_uint8(images: np.ndarray) -> np.ndarray:
    """Floats from 0 to 1 are what torchvision's `ToTensor` gives. No other scale is guessed."""
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind == "f" and images.size and images.min() >= 0 and images.max() <= 1:
        return np.rint(images * 255).astype(np.uint8)
    is_numeric = images.dtype.kind in "iuf" and images.size
    span = f" from {images.min():g} to {images.max():g}" if is_numeric else ""
    raise ValueError(f"images must be uint8, or floats from 0 to 1, not {images.dtype}{span}")


def _channels_first(images: np.ndarray) -> np.ndarray:
    if 0 not in images.shape[1:]:
        if images.ndim == 3:
            return images[:, None]
        if images.ndim == 4 and images.shape[3] in (1, 3):
            return images.transpose(0, 3, 1, 2)
        if images.ndim == 4 and images.shape[1] in (1, 3):
            return images
    raise ValueError(
        "images must have the shape (N, H, W), (N, H, W, C) or (N, C, H, W) with 1 or 3 "
        f"channels, not {images.shape}"
    )


def _as_labels(labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"it needs one label an image, but its labels have the shape {labels.shape}"
        )
    labels, kind = labels.ravel(), labels.dtype.kind
    if kind in "US" or (kind == "O" and all(isinstance(label, str) for label in labels)):
        return np.char.decode(labels) if kind == "S" else labels.astype(str)
    if kind in "biu" or (kind == "f" and np.isfinite(labels).all() and not (labels % 1).any()):
        return labels.astype(np.int64)
    raise ValueError("labels must be whole numbers or text, with none missing")
