"""What a database declares about a table. It holds names and numbers, and never SQL."""

from typing import Literal

from pydantic import PositiveInt

from fedgen.config.settings import Section

TypeName = Literal[
    "smallint",
    "integer",
    "bigint",
    "numeric",
    "real",
    "double",
    "boolean",
    "char",
    "varchar",
    "text",
    "uuid",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "interval",
]
# The digits of which each holds every number that begins with 1. Of a smallint, every number.
_DIGITS = {"smallint": 4, "bigint": 19}


class Field(Section):
    type: TypeName = "text"
    # The characters of text, or the digits of a decimal and those after its point.
    length: PositiveInt | None = None
    scale: int | None = None
    is_required: bool = False
    # SQLite lets a column go without a type.
    is_typed: bool = True

    @property
    def is_whole(self) -> bool:
        is_whole_decimal = self.type == "numeric" and bool(self.length) and not self.scale
        return is_whole_decimal or self.type in ("smallint", "integer", "bigint")

    @property
    def is_number(self) -> bool:
        return self.is_whole or self.type in ("numeric", "real", "double")

    @property
    def is_text(self) -> bool:
        return self.type in ("char", "varchar", "text", "uuid")

    @property
    def room(self) -> int | None:
        """The most characters or whole digits that a new key may have."""
        if self.length is None:
            return _DIGITS.get(self.type)
        return max(1, self.length - (self.scale or 0))


class ForeignKey(Section):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


class Definition(Section):
    fields: dict[str, Field] = {}
    primary_key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """Every set of columns in which no two rows are equal."""
        return [columns for columns in (self.primary_key, *self.unique) if columns]

    @property
    def required(self) -> set[str]:
        return {name for name, field in self.fields.items() if field.is_required}

    @property
    def rooms(self) -> dict[str, int]:
        return {name: field.room for name, field in self.fields.items() if field.room}
