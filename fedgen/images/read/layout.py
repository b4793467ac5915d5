"""Which files of a folder are images, and of which class."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fedgen.errors import FedgenError
from fedgen.images.read.pictures import SUFFIXES
from fedgen.progress import log

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")  # in order of preference
# What archivers, file servers and Windows leave behind. Hidden names are skipped too.
_SYSTEM_FILES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Listing:
    files: list[str]  # sorted, so that a copy of the folder gives the same split
    class_names: list[str]  # one a file
    skipped: list[str]
    classes: tuple[str, ...]


def sub_folders(folder: Path) -> list[Path]:
    """Those with an image somewhere below them."""
    children = _all_sub_folders(folder)
    return [child for child in children if any(map(_is_image, _files_below(child)))]


def part(folder: Path, names: tuple[str, ...]) -> Path | None:
    """The sub-folder with the first of `names`, in any case."""
    found = {child.name.lower(): child for child in sub_folders(folder)}
    return next((found[name] for name in names if name in found), None)


def split_parts(folder: Path) -> tuple[Path, Path | None]:
    """The folders that hold the training classes and the test classes."""
    train = part(folder, TRAIN_NAMES)
    # A `train` with images of its own and no class folders is a class, as in car, ship, train.
    if train is None or not sub_folders(train):
        if train is not None and part(folder, TEST_NAMES):
            raise _no_classes(train)
        return folder, None
    return train, part(folder, TEST_NAMES)


def list_images(folder: Path) -> Listing:
    classes = sub_folders(folder)
    if not classes:
        raise _no_classes(folder)
    _check_not_sites(folder, classes)
    warn_of_folders_without_images(folder, classes)
    return _listing(folder, classes, _is_image)


def list_by_folder_names(site: Path) -> Listing:
    """For privacy: the folders alone decide the layout and the classes, and no file can."""
    named = {child.name.lower(): child for child in _all_sub_folders(site)}
    trains = (named[name] for name in TRAIN_NAMES if name in named)
    folder = next((train for train in trains if _all_sub_folders(train)), site)
    if not (classes := _all_sub_folders(folder)):
        raise _no_classes(folder)
    return _listing(folder, classes, lambda file: _is_image(file) and os.access(file, os.R_OK))


def _listing(folder: Path, classes: list[Path], is_wanted: Callable[[str], bool]) -> Listing:
    stray = [entry.path for entry in _entries(folder) if not entry.is_dir()]
    listing = Listing([], [], stray, tuple(sorted({_text(child.name) for child in classes})))
    for child in classes:
        for file in _files_below(child):
            if is_wanted(file):
                listing.files.append(file)
                listing.class_names.append(_text(child.name))
            else:
                listing.skipped.append(file)
    return listing


def _all_sub_folders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in _entries(folder) if entry.is_dir()]


def warn_of_folders_without_images(folder: Path, used: list[Path]) -> None:
    """A class or a site that has only DICOM files, say, must not vanish unnoticed."""
    for child in _all_sub_folders(folder):
        if child not in used and (file := next(_files_below(child), None)):
            log.warning("%s is left out: it has no images, only files such as %s", child, file)


def _no_classes(folder: Path) -> FedgenError:
    return FedgenError(
        f"{folder} has no class folders with images. Put each class's PNG, JPEG, TIFF, BMP, GIF "
        f"or WebP files in a folder of its own, such as {folder / 'cats'}. Images without classes "
        "go in one such folder."
    )


def _check_not_sites(folder: Path, children: list[Path]) -> None:
    """Read as class folders, one tree a site would quietly make the sites the classes."""
    bare = [child for child in children if not any(_is_image(e.name) for e in _entries(child))]
    if not bare:
        return
    inner = Counter(below.name for child in children for below in sub_folders(child))
    if len(bare) < len(children):  # Either a stray picture at a site, or classes with sub-folders.
        if (shared := inner.most_common(1)[0])[1] > 1:
            log.warning(
                "The folders in %s are read as classes, but several hold a folder %r. "
                "If they are sites, use partition=files.",
                *(folder, shared[0]),
            )
        return
    name, count = inner.most_common(1)[0]
    if count > 1:
        raise FedgenError(
            f"The folders in {folder} look like sites, not classes: {count} of them hold a folder "
            f"{name!r}. If they are sites, use partition=files. If they are classes, put images "
            "directly in them."
        )
    if len(children) == 1 and len(inner) > 1:
        raise FedgenError(
            f"{folder} holds only {children[0].name}, which would be the one class. "
            f"Give the folder that holds the class folders, such as {children[0]}."
        )


def _files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link back up the tree
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _files_below(Path(entry.path), above | {real})
        else:
            yield entry.path


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [
                e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FILES
            ]
    except OSError as error:
        raise FedgenError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    return sorted(kept, key=lambda entry: _text(entry.name))


def _is_image(file: str) -> bool:
    return file[file.rfind(".") :].lower() in SUFFIXES


def _text(name: str) -> str:
    """macOS stores `ü` as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
