"""What a user may declare about columns in `data.columns`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from fedgen.config.settings import Section, parse
from fedgen.errors import FedgenError
from fedgen.tables.kinds import NUMBER, Kind, OrderedKind
from fedgen.text.headers import column_key, tidy


class ColumnSpec(Section):
    """Bounds are numbers, datetimes for a date column, and seconds for times and durations."""

    kind: Kind | None = None
    values: tuple[str, ...] | None = None
    min: float | datetime | None = None
    max: float | datetime | None = None
    format: str | None = None

    @property
    def read_as(self) -> Kind | None:
        """A set is read as a category. Its tags are parted later, for the model."""
        return None if self.kind is None else self.kind.read_as

    @property
    def is_dropped(self) -> bool:
        return self.kind is not None and self.kind.is_dropped

    @property
    def is_withheld(self) -> bool:
        """Whether no value of the column may leave the site."""
        return self.kind is not None and self.kind.is_withheld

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
        kind = info.data.get("kind")
        if bound is not None and isinstance(kind, OrderedKind):
            return kind.read_bound(bound)
        return NUMBER.read_bound(bound)

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        kind = self.kind or NUMBER
        if not kind.is_declarable:
            raise ValueError(f"a column cannot be declared as {kind}")
        if self.values is not None and not (kind.is_category and self.values):
            raise ValueError("values lists the categories of a column of kind category")
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if bounds and not kind.is_ordered and not kind.is_dropped:
            raise ValueError("min and max are for numbers and dates")
        if any(isinstance(bound, datetime) != kind.is_date for bound in bounds):
            raise ValueError("bounds are numbers, or with kind date are dates such as 2024-01-31")
        if len(bounds) == 2 and bounds[0] > bounds[1]:  # type: ignore[operator]
            raise ValueError("min is above max")
        if self.format is not None:
            kind.check_format(self.format)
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
