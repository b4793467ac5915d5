"""A user's own `.npz` file, as MedMNIST's are, or a folder with one such file a site."""

from pathlib import Path

from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.images.read.arrays import read_npz
from fedgen.images.read.image_sets import ImageSet


class OwnArrays(Source):
    def load_train(self) -> ImageSet:
        return _read(_existing(self.data.path, "data.path"), "train_")

    def load_test(self) -> ImageSet | None:
        if self.data.test_path is None:
            return read_npz(_existing(self.data.path, "data.path"), ["test_"])
        return _read(_existing(self.data.test_path, "data.test_path"), "test_")

    def site_paths(self) -> list[Path]:
        folder = _existing(self.data.path, "data.path")
        test = self.data.test_path and self.data.test_path.resolve()
        files = sorted(folder.glob("[!.]*.[nN][pP][zZ]"))
        if sites := [file for file in files if file.resolve() != test]:
            return sites
        raise FedgenError(f"partition=files needs a folder with one .npz a site, not {folder}.")


def _read(path: Path, prefix: str) -> ImageSet:
    if path.is_dir():
        raise FedgenError(f"{path} is a folder. Name one .npz file, or use partition=files.")
    if (images := read_npz(path, [prefix, ""])) is None:
        raise FedgenError(
            f"{path} needs arrays called images and labels, or {prefix}images and {prefix}labels."
        )
    return images


def _existing(path: Path | None, key: str) -> Path:
    if path is None:
        raise FedgenError(f"data=arrays needs {key}=FILE.npz.")
    if not path.exists():
        raise FedgenError(f"{key}={path} does not exist.")
    return path


SOURCE = OwnArrays
