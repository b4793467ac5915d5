"""What a user may declare about columns in `data.columns`."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from fedgen.config.settings import Section, parse
from fedgen.errors import FedgenError
from fedgen.tables.read import clocks
from fedgen.tables.read.columns import CLOCKS, Kind, column_key, tidy

Declarable = Literal[
    "category", "set", "integer", "number", "date", "time", "duration", "id", "drop"
]


class ColumnSpec(Section):
    """Bounds are numbers, datetimes for a date column, and seconds for times and durations."""

    kind: Declarable | None = None
    values: tuple[str, ...] | None = None
    min: float | datetime | None = None
    max: float | datetime | None = None
    format: str | None = None

    @property
    def read_as(self) -> Kind | None:
        """A set is read as a category. Its tags are parted later, for the model."""
        return "category" if self.kind == "set" else self.kind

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
    def _read_bound(cls, bound: Any, info: ValidationInfo) -> Any:
        if bound is not None and (kind := info.data.get("kind")) in CLOCKS:
            if (length := clocks.READERS[kind](str(bound))) is None:
                raise ValueError(f"a {kind} is written in quotes, as in '08:30:00'")
            return length.total_seconds()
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
        if bounds and self.kind in ("category", "set", "id"):
            raise ValueError("min and max are for numbers and dates")
        if any(isinstance(bound, datetime) != (self.kind == "date") for bound in bounds):
            raise ValueError("bounds are numbers, or with kind date are dates such as 2024-01-31")
        if len(bounds) == 2 and bounds[0] > bounds[1]:  # type: ignore[operator]
            raise ValueError("min is above max")
        if self.kind == "set":
            if self.format is not None and len(self.format.strip()) != 1:
                raise ValueError("a set's format is the one character between its tags")
        elif self.format is not None and self.kind == "date":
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
