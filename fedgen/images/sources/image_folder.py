"""A user's own images: class folders, perhaps under `train/` and `test/`, or one tree a site."""

from pathlib import Path

import torch

from fedgen.data.source import Source
from fedgen.errors import FedgenError
from fedgen.images.read import layout
from fedgen.images.read.folder import ImageFolder, PrivateImageFolder
from fedgen.images.read.image_sets import ImageFiles


class OwnImages(Source):
    def load_train(self) -> ImageFiles:
        train, _ = layout.split_parts(_checked(self.data.path, "data.path"))
        if (
            self.data.test_path is not None
            and train.resolve() in self.data.test_path.resolve().parents
        ):
            raise FedgenError(
                f"data.test_path={self.data.test_path} lies in {train}, so it would be trained on. "
                "Move it out, or put the training classes in a folder `train` beside it."
            )
        return self._load(train)

    def load_each_row(self) -> ImageFiles:
        folder = PrivateImageFolder(_checked(self.data.path, "data.path"), self.root)
        return ImageFiles(folder, folder.readable_rows())

    def load_test(self) -> ImageFiles | None:
        if self.data.test_path is None:
            _, test = layout.split_parts(_checked(self.data.path, "data.path"))
            return None if test is None else self._load(test)
        given = _checked(self.data.test_path, "data.test_path")
        return self._load(layout.split_parts(given)[1] or given)

    def site_paths(self) -> list[Path]:
        folder = _checked(self.data.path, "data.path")
        sites = layout.sub_folders(folder)
        is_split = layout.split_parts(folder)[0] != folder
        if is_split or not any(map(layout.sub_folders, sites)):
            raise FedgenError(
                f"partition=files needs one folder a site, as in {folder / 'SITE/CLASS/1.png'}. "
                "To split one set of class folders, use partition=iid, shard or dirichlet."
            )
        layout.warn_of_folders_without_images(folder, sites)
        test = self.data.test_path and self.data.test_path.resolve()
        return [site for site in sites if site.resolve() != test]

    def _load(self, path: Path) -> ImageFiles:
        folder = ImageFolder(path, self.root)
        return ImageFiles(folder, torch.arange(len(folder.labels)))


def _checked(path: Path | None, key: str) -> Path:
    if path is None:
        raise FedgenError(f"data=image_folder needs {key}=FOLDER, with one folder a class in it.")
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        raise FedgenError(f"{key}={path} {problem}. Give a folder with one folder a class in it.")
    return path


SOURCE = OwnImages
