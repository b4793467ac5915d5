"""A site's dictionary: who a person is, and what its columns mean. It never leaves the site."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, field_validator, model_validator

from fedgen.config.settings import Section, parse
from fedgen.errors import FedgenError
from fedgen.tables.read.expressions import columns_in
from fedgen.tables.read.files import table_name
from fedgen.tables.read.specs import ColumnSpec, column_specs
from fedgen.text.headers import column_key, tidy

SUFFIX = ".site.yaml"
_NULLS = ("", "null", "~")


class Entry(ColumnSpec):
    # The column's name in the file, or a formula.
    source: str | None = Field(None, alias="from")
    # What each code stands for. None is an empty cell.
    codes: dict[str, str | None] = {}
    absent: bool = False

    @field_validator("codes")
    @classmethod
    def _read_nulls(cls, codes: dict[str, str]) -> dict[str, str | None]:
        return {tidy(code): None if text in _NULLS else tidy(text) for code, text in codes.items()}

    @model_validator(mode="after")
    def _check_absent(self) -> Self:
        if self.absent and (self.source or self.codes):
            raise ValueError("an absent column has no `from` and no `codes`")
        return self

    @property
    def spec(self) -> dict[str, Any]:
        """What `data.columns` could have said."""
        return {k: value for k, value in self if k in ColumnSpec.model_fields and value is not None}

    def sources(self, name: str, header_keys: Collection[str]) -> tuple[str, ...]:
        """The file's columns that the entry `name` is made from."""
        if self.source is None or column_key(self.source) in header_keys:
            return () if self.absent else (self.source or name,)
        return columns_in(self.source)


class Dictionary(Section):
    person: str | None = None
    one_row_per_person: bool = False
    unlisted: Literal["keep", "drop"] = "keep"
    columns: dict[str, Entry] = {}

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_short_entries(cls, columns: Any) -> Any:
        """`ward:` alone lists a column, and `ward: id` gives its kind."""
        if not isinstance(columns, Mapping):
            return columns or {}
        return {
            name: ({"kind": entry} if entry else {}) if isinstance(entry, str) else entry
            for name, entry in columns.items()
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.person and self.one_row_per_person:
            raise ValueError("give `person` or `one_row_per_person`, not both")
        if len(set(map(column_key, self.columns))) < len(self.columns):
            raise ValueError("it lists a column twice")
        return self

    @property
    def absent(self) -> frozenset[str]:
        return frozenset(column_key(name) for name, entry in self.columns.items() if entry.absent)

    def changes(self, name: str) -> bool:
        """Whether a column's cells are other than the file's."""
        entries = (
            e for listed, e in self.columns.items() if column_key(listed) == column_key(name)
        )
        return any(entry.source or entry.codes or entry.absent for entry in entries)

    def specs_over(self, columns: Mapping[str, Any] | None) -> dict[str, ColumnSpec]:
        """With a run's `data.columns`, which may withhold more and fill in what is left open."""
        specs = column_specs(columns)
        for name, entry in self.columns.items():
            of_run = specs.get(column_key(name), ColumnSpec())
            if not entry.spec or (of_run.is_withheld and not entry.is_dropped):
                continue
            inherited = of_run if entry.kind in (None, of_run.kind) else ColumnSpec()
            specs[column_key(name)] = inherited.model_copy(update=entry.spec)
        return specs

    def for_table(self, table: str, headers: Iterable[str]) -> Self:
        """Of related tables, the entries that one has the columns for, or that name it."""
        keys, columns = set(map(column_key, headers)), {}
        for name, entry in self.columns.items():
            if name.casefold().startswith(f"{table.casefold()}."):
                columns[name[len(table) + 1 :]] = entry
            elif not entry.absent and set(map(column_key, entry.sources(name, keys))) <= keys:
                columns.setdefault(name, entry)
        return self.model_copy(update={"columns": columns})


def dictionary_beside(data: Path) -> Path:
    """`north.site.yaml` for `north.csv`, `north.csv.gz` and the folder `north`."""
    data = data.absolute()
    return data.with_name((data.name if data.is_dir() else table_name(data)) + SUFFIX)


def read_dictionary(path: Path) -> Dictionary:
    try:
        # BaseLoader keeps `00501`, `no` and `2020` as the text that was typed.
        fields = yaml.load(path.read_bytes(), yaml.BaseLoader)
        return parse(Dictionary, fields or {})
    except (OSError, yaml.YAMLError, FedgenError) as error:
        raise FedgenError(f"Cannot use the dictionary {path}: {error}") from None


def dictionary_of(data: Path, otherwise: Dictionary | None = None) -> Dictionary:
    path = dictionary_beside(data)
    stem = path.name.removesuffix(SUFFIX)
    for name in {f"{stem}.site.yml", f"{data.name}{SUFFIX}", f"{data.name}.site.yml"} - {path.name}:
        if path.with_name(name).exists():
            raise FedgenError(
                f"{path.with_name(name)} would not be read. It must be called {path.name}."
            )
    return read_dictionary(path) if path.exists() else otherwise or Dictionary()


def check_dictionaries_are_used(folder: Path) -> None:
    """A misspelled name would leave a site's own limits unread."""
    used = {dictionary_beside(path).name for path in folder.iterdir()}
    for path in folder.glob("[!.]*.site.y*ml"):
        if path.name not in used:
            raise FedgenError(
                f"{path} is the dictionary of no file or folder. For north.csv it must be called "
                f"north{SUFFIX}."
            )
