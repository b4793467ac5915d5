"""Work on a folder of images that is done once, and again when any of its files changes."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from fedgen.errors import FedgenError
from fedgen.files import atomic_path

# Part of every entry's name. Raise it when a file would decode to other pixels.
FORMAT_VERSION = 3


class FolderCache:
    def __init__(self, root: Path, folder: Path, files: Sequence[str]) -> None:
        self._home = root / "image_cache" / _digest([os.fsencode(folder.resolve())])
        stamps = (file_stamp(file, len(str(folder))) for file in files)
        self._state = f"v{FORMAT_VERSION}-{_digest(stamps)}"

    def array(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: type[np.generic],
        make_rows: Callable[[], Iterable[np.ndarray]],
    ) -> np.ndarray:
        """Mapped from disk, read-only. Of several processes, one makes it and the rest wait."""
        path = self._home / f"{self._state}-{name}.raw"
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if not size:  # An empty file cannot be mapped.
            return np.empty(shape, dtype)
        try:
            self._home.parent.mkdir(parents=True, exist_ok=True)
            self._home.mkdir(mode=0o700, exist_ok=True)  # It holds copies of private images.
            with FileLock(self._home / "lock"):
                if not path.exists() or path.stat().st_size != size:
                    self._remove_stale()
                    _write(path, (row.astype(dtype) for row in make_rows()))
                return np.memmap(path, dtype, "r", shape=shape)
        except OSError as error:
            raise FedgenError(
                f"Cannot keep decoded images in {self._home}: {error.strerror}. Set data.root or "
                f"FEDGEN_DATA to a folder that you can write, with {size / 1e6:,.0f} MB free."
            ) from None

    def _remove_stale(self) -> None:
        for entry in self._home.glob("*.raw"):
            if not entry.name.startswith(self._state):
                entry.unlink()


def _write(path: Path, rows: Iterable[np.ndarray]) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        for row in rows:
            file.write(row.tobytes())
        file.flush()
        os.fsync(file.fileno())


def file_stamp(file: str, prefix_length: int = 0) -> bytes:
    """Changes when the file does."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each file would double the time)
    except OSError as error:
        raise FedgenError(f"Cannot read {file}: {error.strerror}. Repair or remove it.") from None
    # ctime also moves when a file is replaced by a copy that keeps its modification time.
    stamp = (file[prefix_length:], status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return repr(stamp).encode()


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:24]
