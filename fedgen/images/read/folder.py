"""A folder of class folders, decoded to disk and never held in memory."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fedgen.errors import FedgenError
from fedgen.images.read import pictures
from fedgen.images.read.cache import FolderCache, file_stamp
from fedgen.images.read.layout import Listing, list_by_folder_names, list_images
from fedgen.images.read.pictures import ImageInfo, Shape
from fedgen.progress import log

Result = TypeVar("Result")

_MAX_NAMED = 10
_CHUNK = 256
# Pillow decodes outside the interpreter's lock, but on small files threads only get in the way.
_THREADS, _MIN_BYTES_FOR_THREADS = 4, 50_000


class ImageFolder:
    _list: Callable[[Path], Listing] = staticmethod(list_images)
    _INFO_CACHE = "looks"
    # What stands in for an unreadable file. With None, such a file is an error.
    _UNREADABLE: ImageInfo | None = None

    def __init__(self, path: Path, cache_root: Path) -> None:
        self.path = path
        self._listing = listing = self._list(path)
        self.classes = listing.classes
        ids = {name: number for number, name in enumerate(self.classes)}
        self.labels = torch.tensor([ids[name] for name in listing.class_names], dtype=torch.int64)
        self._cache = FolderCache(cache_root, path, listing.files)
        shape = (len(self.labels), len(ImageInfo._fields))
        self._infos = np.array(
            self._cache.array(self._INFO_CACHE, shape, np.int32, self._inspect_all)
        )
        self._decoded: dict[str, Tensor] = {}

    def readable_rows(self) -> Tensor:
        return torch.from_numpy(np.flatnonzero(self._infos[:, 0]))

    def shapes(self, rows: Tensor) -> Tensor:
        """Each image's own channels, height and width, (N, 3)."""
        height, width, is_colour, _ = torch.from_numpy(self._infos)[rows].T
        return torch.stack([1 + 2 * is_colour, height, width], 1)

    def pixels(self, shape: Shape, binarize: bool) -> Tensor:
        name = "x".join(map(str, shape)) + ("-binary" if binarize else "")

        def decode() -> Iterator[np.ndarray]:
            log.info("Decoding the images in %s to %s", self.path, name)
            for image in self._read_each(self._listing.files, shape):
                yield pictures.binarized(torch.tensor(image)).numpy() if binarize else image

        if name not in self._decoded:
            mapped = self._cache.array(name, (len(self.labels), *shape), np.uint8, decode)
            with warnings.catch_warnings():  # torch has no read-only tensors, and says so.
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                self._decoded[name] = torch.from_numpy(mapped)
        return self._decoded[name]

    def read(self, rows: Tensor, shape: Shape) -> Tensor:
        """A few images, straight from their files."""
        return torch.from_numpy(np.stack(list(self._read_each(self._files(rows), shape))))

    def stamps(self, rows: Tensor) -> list[bytes]:
        return [file_stamp(file) for file in self._files(rows)]

    def digests(self, rows: Tensor) -> list[bytes]:
        return [hashlib.sha256(Path(file).read_bytes()).digest() for file in self._files(rows)]

    def _files(self, rows: Tensor) -> list[str]:
        return [self._listing.files[row] for row in rows.tolist()]

    def _read_each(self, files: Sequence[str], shape: Shape) -> Iterator[np.ndarray]:
        return _each(files, lambda file: pictures.read(file, shape), self._blank(shape))

    def _blank(self, shape: Shape) -> np.ndarray | None:
        return None

    def _inspect_all(self) -> Iterator[np.ndarray]:
        log.info("Checking %d images in %s", len(self.labels), self.path)
        if skipped := self._listing.skipped:
            log.warning(
                "Skipped %d files that are not images in a class folder, such as %s",
                len(skipped),
                skipped[0],
            )
        dim = 0
        for info in _each(self._listing.files, pictures.inspect, self._UNREADABLE):
            dim += info.is_dim_16_bit
            yield np.array(info)
        if dim:
            log.warning(
                "%d 16-bit images in %s are nearly black, since 65535 counts as white. "
                "If they hold 12-bit values, rescale them.",
                dim,
                self.path,
            )


class PrivateImageFolder(ImageFolder):
    """No file can change the classes or fail the reading. Both would tell of it."""

    _list = staticmethod(list_by_folder_names)
    _INFO_CACHE = "private-looks"
    _UNREADABLE = ImageInfo(0, 0, False, False)

    def _blank(self, shape: Shape) -> np.ndarray:
        return np.zeros(shape, np.uint8)


def _each(
    files: Sequence[str], read: Callable[[Path], Result], instead: Result | None
) -> Iterator[Result]:
    """In order. An unreadable file gives `instead`, or else an error that names several."""

    def attempt(file: str) -> Result | FedgenError:
        try:
            return read(Path(file))
        except FedgenError as error:
            if instead is None:
                return error
            log.warning("Left out the unreadable image %s", error)
            return instead

    unreadable = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(files), _CHUNK):
            chunk = files[start : start + _CHUNK]
            is_large = Path(chunk[0]).stat().st_size >= _MIN_BYTES_FOR_THREADS
            # Pillow warns of large images. It refuses those that are too large.
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                results = list(pool.map(attempt, chunk) if is_large else map(attempt, chunk))
            for result in results:
                if isinstance(result, FedgenError):
                    unreadable.append(str(result))
                else:
                    yield result
            if len(unreadable) > _MAX_NAMED:
                break
    if unreadable:
        named = unreadable[:_MAX_NAMED] + ["and more"] * (len(unreadable) > _MAX_NAMED)
        raise FedgenError("\n  ".join(["Cannot read these images. Repair or remove them:", *named]))
