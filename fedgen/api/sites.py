"""Data that a program holds in memory, written where a run's sites find it."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from fedgen.config.database_files import POINTER, is_database
from fedgen.config.urls import as_path, shown
from fedgen.errors import FedgenError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike
    from torch.utils.data import Dataset

PathLike: TypeAlias = str | os.PathLike[str]
TableSite: TypeAlias = "pd.DataFrame | PathLike"
RelatedSite: TypeAlias = "Mapping[str, TableSite]"
ImageSite: TypeAlias = "tuple[ArrayLike, ArrayLike] | Dataset[Any]"


def as_list(sites: Any) -> list[Any]:
    """One site may be given without a list around it."""
    from fedgen.images.read.arrays import is_pair

    if hasattr(sites, "load_partition"):
        return _partitions(sites)
    is_list = isinstance(sites, Sequence) and not isinstance(sites, str) and not is_pair(sites)
    if sites is None or (is_list and not sites):
        raise FedgenError("Give a list with one DataFrame or path a site, or arrays or a Dataset.")
    return list(sites) if is_list else [sites]


def files_among(sites: Any) -> list[Path]:
    """Of one site or a list. A database's URL may hold a password, and is no file."""
    from fedgen.images.read.arrays import is_pair

    if isinstance(sites, str | os.PathLike):
        return [as_path(sites).resolve()] if as_path(sites).exists() else []
    parts = list(sites.values()) if isinstance(sites, Mapping) else sites
    if not isinstance(parts, list | tuple) or is_pair(parts):
        return []
    return [path for part in parts for path in files_among(part)]


def _partitions(partitioner: Any) -> list[Any]:
    """Of a partitioner or a `FederatedDataset` of flwr-datasets."""
    if hasattr(partitioner, "partitioners"):
        partitioner = partitioner.partitioners.get("train")
    if partitioner is None or not partitioner.is_dataset_assigned():
        raise FedgenError("sites= takes a partitioner of the training split, with its dataset set.")
    return list(map(partitioner.load_partition, range(partitioner.num_partitions)))


@contextmanager
def staged(sites: list[Any], test: Any = None, *, pooled: bool = False) -> Iterator[list[str]]:
    """The overrides of a run on these sites. With `pooled`, one set is to be partitioned."""
    from fedgen.data.hugging_face import plain_data

    sites, test = list(map(plain_data, sites)), plain_data(test)
    given = sites if test is None else [*sites, test]
    if len(sources := set(map(_source_of, given))) > 1:
        raise FedgenError(
            "The sites and the test set must be all tables or all images, or all dicts of tables."
        )
    source = sources.pop()
    place = {"arrays": _place_images, "table": _place, "tables": _place_related}[source]
    with tempfile.TemporaryDirectory(prefix="fedgen-") as scratch:
        folder = Path(scratch, "sites")
        folder.mkdir()
        labels = dict(
            place(site, folder / f"site {number:0{len(str(len(sites)))}}")
            for number, site in enumerate(sites, start=1)
        )
        overrides = [f"data={source}"]
        if pooled:
            overrides.append(f"data.path={folder / next(iter(labels))}")
        else:
            overrides += [f"data.path={folder}", "partition=files"]
        if test is not None:
            name, label = place(test, Path(scratch, "the test set"))
            overrides.append(f"data.test_path={Path(scratch, name)}")
            overrides.append("data.holdout=0")  # The test set takes its place.
            labels[name] = label
        try:
            yield overrides
        except FedgenError as error:
            message = str(error).replace(f"{folder}{os.sep}", "").replace(f"{scratch}{os.sep}", "")
            for name, label in labels.items():
                message = message.replace(name, label)
            raise FedgenError(message) from None


def _source_of(site: Any) -> str:
    from torch.utils.data import Dataset

    from fedgen.data.hugging_face import ImagePairs
    from fedgen.images.read.arrays import is_pair

    if isinstance(site, str | os.PathLike) and is_database(as_path(site)):
        from fedgen.databases.reading import data_choice

        return data_choice(as_path(site))
    if isinstance(site, str | os.PathLike) and as_path(site).is_dir():
        from fedgen.tables.read.reading import holds_related_tables

        with suppress(FedgenError):  # The run says what is wrong with a file.
            return "tables" if holds_related_tables(as_path(site)) else "table"
    if isinstance(site, str | os.PathLike):
        return "arrays" if Path(site).suffix.lower() == ".npz" else "table"
    if isinstance(site, Mapping):
        return "tables"
    return "arrays" if is_pair(site) or isinstance(site, Dataset | ImagePairs) else "table"


def _place_related(site: Any, stem: Path) -> tuple[str, str]:
    if not isinstance(site, Mapping):
        return _place(site, stem)
    stem.mkdir()
    for name, table in site.items():
        if not re.fullmatch(r"[^\W_][\w -]*", str(name)):
            raise FedgenError(f"{name!r} cannot name a table. Use letters, digits, _ and -.")
        _place(table, stem / name)
    return stem.name, stem.name


def _place_images(site: Any, stem: Path) -> tuple[str, str]:
    from fedgen.images.read.arrays import image_set, write_npz

    path = stem.with_suffix(".npz")
    if not isinstance(site, str | os.PathLike):
        write_npz(path, image_set(site, stem.name))
        return path.name, stem.name
    if not (source := Path(site).expanduser().absolute()).is_file():
        raise FedgenError(f"There is no file {source}.")
    return shutil.copyfile(source, path).name, os.fspath(site)


def _place(table: Any, stem: Path) -> tuple[str, str]:
    """Put one site where the run finds it. Returns its name there, and the user's name for it."""
    import pandas as pd

    from fedgen.tables.read.dictionary import SUFFIX, dictionary_beside
    from fedgen.tables.read.files import listed_suffix, table_files
    from fedgen.tables.read.frame_file import write_frame

    if isinstance(table, pd.DataFrame):
        path = stem.with_suffix(".parquet")
        write_frame(table, path, stem.name)
        return path.name, stem.name
    if not isinstance(table, str | os.PathLike):
        raise FedgenError(
            f"{stem.name} is a {type(table).__name__}, not a DataFrame or a path, "
            "nor (images, labels), nor a data set of PyTorch or Hugging Face."
        )
    source = as_path(table).absolute()
    if not source.exists() and not is_database(source):
        raise FedgenError(f"There is no file {source}.")
    if (dictionary := dictionary_beside(source)).exists():
        shutil.copyfile(dictionary, stem.with_name(stem.name + SUFFIX))
    if is_database(source):
        from fedgen.databases.connection import write_pointer

        write_pointer(stem.with_suffix(POINTER), source)
        return stem.name + POINTER, shown(as_path(table))
    # Copies, because an ordinary Windows account may not make links.
    if source.is_dir():
        stem.mkdir()
        for file in table_files(source):
            shutil.copyfile(file, stem / file.name)
        for file in source.glob(f"*{SUFFIX}"):
            shutil.copyfile(file, stem / file.name)
        return stem.name, os.fspath(table)
    return shutil.copyfile(source, stem.with_suffix(listed_suffix(source))).name, os.fspath(table)
