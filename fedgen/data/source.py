"""Where the rows of a `data=` choice come from."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import platformdirs

from fedgen.config.settings import DataSettings, Section
from fedgen.data.rows import Rows
from fedgen.errors import FedgenError
from fedgen.registry import SOURCES


class SiteStatement(NamedTuple):
    """What a real site's operator says on the command line. It goes on top of the dictionary."""

    dictionary: Path | None = None
    person: str | None = None
    one_row_per_person: bool = False


class Source(ABC):
    Options: ClassVar[type[Section]] = Section
    # A plug-in says whether it gives images or tables. A built-in's YAML file does.
    modality: ClassVar[str]
    # The column that scores predict when `data.target` is not given.
    usual_target: ClassVar[str | None] = None
    statement = SiteStatement()

    def __init__(self, data: DataSettings) -> None:
        self.data = data
        self.options: Any = data.options(self.Options, "data.")

    @abstractmethod
    def load_train(self) -> Rows: ...

    def load_each_row(self) -> Rows:
        """A site's rows under `privacy=dp`: none of them may change how another is read."""
        return self.load_train()

    def load_leniently(self) -> Rows:
        """The rows that a private simulation deals out. A bad cell among them is missing."""
        return self.load_train()

    def load_test(self) -> Rows | None:
        return None

    def site_paths(self) -> list[Path]:
        """One path a site under `data.path`, sorted."""
        raise FedgenError(f"partition=files is for your own files, but data={self.data.name}.")

    @property
    def root(self) -> Path:
        """The folder for downloads and caches."""
        return self.data.root or cache_folder()


def cache_folder() -> Path:
    folder = os.environ.get("FEDGEN_DATA") or platformdirs.user_cache_dir("fedgen")
    return Path(folder).expanduser().absolute()


def source_of(data: DataSettings, statement: SiteStatement | None = None) -> Source:
    """With `data.person`, the source of related tables reads through the one that is named."""
    source = SOURCES.find("tables" if data.modality == "related" else data.name)(data)
    source.statement = statement or SiteStatement()
    return source
