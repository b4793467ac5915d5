"""Private. Where the rows of each `data=` choice come from."""

import importlib
import os
from pathlib import Path
from typing import Protocol, cast

import platformdirs

from fedgen.config.settings import DataSettings
from fedgen.data.rows import Rows

_MODULES = {
    "digits": "digits",
    "mnist": "torchvision_sets",
    "fashion_mnist": "torchvision_sets",
    "cifar10": "torchvision_sets",
    "image_folder": "image_folder",
    "adult": "uci",
    "abalone": "uci",
    "table": "table",
}


class Source(Protocol):
    def load_train(self, data: DataSettings) -> Rows: ...

    def load_test(self, data: DataSettings) -> Rows | None: ...

    def site_paths(self, data: DataSettings) -> list[Path]:
        """One path a site under `data.path`, sorted. Only sources of users' own files have it."""
        ...


def source_of(data: DataSettings) -> Source:
    return cast(Source, importlib.import_module(f"{__name__}.{_MODULES[data.name]}"))


def data_root(data: DataSettings) -> Path:
    """The folder for downloads and caches."""
    default = os.environ.get("FEDGEN_DATA") or platformdirs.user_cache_dir("fedgen")
    return data.root or Path(default).expanduser().absolute()
