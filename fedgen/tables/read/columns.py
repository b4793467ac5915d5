"""Columns' names and kinds, and what a user may declare about them in `data.columns`."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from fedgen.config.settings import Section, parse
from fedgen.errors import FedgenError

# `empty` is a column that has no value in this file.
Kind = Literal["category", "integer", "number", "date", "id", "drop", "empty"]
NUMERIC: tuple[Kind, ...] = ("integer", "number")
ORDERED: tuple[Kind, ...] = (*NUMERIC, "date")
MODELLED: tuple[Kind, ...] = ("category", "integer", "number", "date")

# By numpy's kind, dtypes for categoricals of numbers. pandas' name does not tell them from text.
CODED = {"i": "category[int64]", "u": "category[int64]", "f": "category[float64]"}

MAX_COLUMNS = 1_000
MAX_CATEGORIES = 50_000


class ColumnSpec(Section):
    """Bounds are floats, or datetimes for a date column."""

    kind: Literal["category", "integer", "number", "date", "id", "drop"] | None = None
    values: tuple[str, ...] | None = None
    min: float | datetime | None = None
    max: float | datetime | None = None
    format: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _infer_kind(cls, fields: Any) -> Any:
        if isinstance(fields, Mapping) and fields.get("kind") is None:
            if fields.get("values") is not None:
                return {**fields, "kind": "category"}
            if "%" in str(fields.get("format")):
                return {**fields, "kind": "date"}
        return fields

    @field_validator("values", mode="before")
    @classmethod
    def _values_as_text(cls, values: Any) -> Any:
        if not isinstance(values, list | tuple):
            return values
        return tuple(dict.fromkeys(tidy(str(value)) for value in values))

    @field_validator("min", "max", mode="before")
    @classmethod
    def _read_bound(cls, bound: Any) -> Any:
        if not isinstance(bound, str | date):
            return bound
        try:
            return float(str(bound))
        except ValueError:
            return datetime.fromisoformat(str(bound)).replace(tzinfo=None)

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        if self.values is not None and (self.kind != "category" or not self.values):
            raise ValueError("values lists the categories of a column of kind category")
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if bounds and self.kind in ("category", "id"):
            raise ValueError("min and max are for numbers and dates")
        if any(isinstance(bound, datetime) != (self.kind == "date") for bound in bounds):
            raise ValueError("bounds are numbers, or with kind date are dates such as 2024-01-31")
        if len(bounds) == 2 and bounds[0] > bounds[1]:  # type: ignore[operator]
            raise ValueError("min is above max")
        if self.format is not None and self.kind == "date":
            sample = datetime(2024, 1, 31).strftime(self.format.replace("%z", "+0000"))
            if "%" not in self.format or not datetime.strptime(sample, self.format):
                raise ValueError("a date's format is written as in %d/%m/%Y")
        elif self.format not in (None, "decimal-point", "decimal-comma"):
            raise ValueError("format is decimal-point, decimal-comma, or a date's as in %d/%m/%Y")
        return self


def column_specs(columns: Mapping[str, Any] | None) -> dict[str, ColumnSpec]:
    """The checked entries of `data.columns`, by `column_key`."""
    specs = {}
    for name, fields in (columns or {}).items():
        if column_key(name) in specs:
            raise FedgenError(f"data.columns lists the column {name!r} twice.")
        values = {"kind": fields} if isinstance(fields, str) else fields
        specs[column_key(name)] = parse(ColumnSpec, values, f"data.columns.{name}.")
    return specs


def column_key(name: object) -> str:
    """Headers that differ only in case or spaces name the same column."""
    return "".join(unicodedata.normalize("NFKC", tidy(str(name))).casefold().split())


def find_column(name: str, names: Iterable[str], where: str) -> str:
    """The header that `name` stands for."""
    by_key = {column_key(known): known for known in names}
    if column_key(name) in by_key:
        return by_key[column_key(name)]
    if close := difflib.get_close_matches(column_key(name), by_key, n=1, cutoff=0.75):
        raise FedgenError(f"{where} has no column {name!r}. Did you mean {by_key[close[0]]!r}?")
    listed = ", ".join(list(by_key.values())[:30])
    raise FedgenError(f"{where} has no column {name!r}. It has: {listed}.")


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise FedgenError(
            f"{origin} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that you need."
        )


def tidy(text: str) -> str:
    """Without the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        text = text.replace("\u200b", "").replace("\ufeff", "")
    return text.strip().replace("\r\n", "\n")
