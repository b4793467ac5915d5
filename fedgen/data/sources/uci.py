"""Adult and Abalone, from the UCI Machine Learning Repository (CC BY 4.0)."""

import http.client
import io
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedgen.config.settings import DataSettings
from fedgen.data.sources import data_root
from fedgen.data.sources.table import with_target
from fedgen.data.tables import Table, read_table
from fedgen.errors import FedgenError
from fedgen.files import write_atomically
from fedgen.progress import log

ARCHIVES = "https://archive.ics.uci.edu/static/public"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class _Set:
    number: int
    files: tuple[str, ...]  # for training, then for testing
    header: str  # ends with the column that the set is known for predicting


_SETS = {
    "adult": _Set(
        2,
        ("adult.data", "adult.test"),
        "age workclass fnlwgt education education-num marital-status occupation relationship "
        "race sex capital-gain capital-loss hours-per-week native-country income",
    ),
    "abalone": _Set(
        1,
        ("abalone.data",),
        "sex length diameter height whole_weight shucked_weight viscera_weight shell_weight rings",
    ),
}


def load_train(data: DataSettings) -> Table:
    return _load(data, _SETS[data.name].files[0])


def load_test(data: DataSettings) -> Table | None:
    files = _SETS[data.name].files
    return _load(data, files[1]) if len(files) > 1 else None


def usual_target(name: str) -> str | None:
    """What scores predict for a named set when `data.target` is not given."""
    return _SETS[name].header.split()[-1] if name in _SETS else None


def _load(data: DataSettings, file: str) -> Table:
    path = data_root(data) / data.name / file
    if not path.exists():
        _download(data.name, path.parent)
    names = _SETS[data.name].header.split()
    try:
        frame = pd.read_csv(path, header=None, skipinitialspace=True, na_values="?", comment="|")
        frame.columns = pd.Index(names)
    except ValueError:
        raise FedgenError(f"{path} is not UCI's file. Delete it to download it again.") from None
    if "income" in frame:  # The test file ends each label with a full stop.
        frame["income"] = frame["income"].str.removesuffix(".")
    return with_target(read_table(frame, data.columns), data)


def _download(name: str, folder: Path) -> None:
    url, files = f"{ARCHIVES}/{_SETS[name].number}/{name}.zip", _SETS[name].files
    log.info("Downloading %s", url)
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            archive = zipfile.ZipFile(io.BytesIO(response.read()))
        for file in files:
            write_atomically(folder / file, archive.read(file))
    except (OSError, KeyError, zipfile.BadZipFile, http.client.HTTPException) as error:
        raise FedgenError(
            f"Cannot download {url} ({error}). "
            f"Put {' and '.join(files)} in {folder}, or set data.root or FEDGEN_DATA."
        ) from None
