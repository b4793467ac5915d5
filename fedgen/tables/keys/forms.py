"""The form of a withheld column. It tells how the values look, and names none."""

import re
from typing import Literal, Self

import pandas as pd
from pydantic import Field

from fedgen.config.settings import Section
from fedgen.tables.keys.links import Rise

KeyShape = Literal["text", "integer", "digits", "uuid", "email", "phone", "international"]

_SHAPES: dict[KeyShape, re.Pattern[str]] = {
    "uuid": re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "email": re.compile(r"[^@\s]+@[^@\s]+\.\w+"),
    "phone": re.compile(r"\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}"),
    "international": re.compile(r"\+\d[\d ()./-]{8,}"),
}
_SAMPLE = 500
_MOSTLY = 0.9
# Shorter keys leave too few numbers. Nine digits are no real key then, and fit a 32-bit column.
_MIN_DIGITS, _ROOMY_DIGITS = 8, 9
_MAX_INTEGER_DIGITS = 19
# The characters that a placeholder of each shape may take, in up to a billion rows.
_LENGTHS = {"text": 23, "uuid": 36, "email": 35, "phone": 12, "international": 13}


class Form(Section):
    shape: KeyShape = "text"
    # The digits of a number, or the characters of text that must be short.
    width: int | None = Field(default=None, ge=1, le=40)
    # For a link within the table, the key that it names, and what tells the linked row.
    key: str | None = None
    rise: Rise | None = None

    @classmethod
    def of(cls, texts: pd.Series, *, is_stored_as_text: bool = False) -> Self:
        distinct = pd.Series(texts.dropna().unique(), dtype=object)
        if distinct.empty:
            return cls()
        sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
        if sample.str.fullmatch(r"-?[0-9]{1,40}").all():
            # The median, so that no one value decides.
            digits = int(sample.str.len().median())
            is_text = is_stored_as_text or sample.str.match(r"0.").any()
            is_text |= digits > _MAX_INTEGER_DIGITS
            width = min(digits, 40) if digits >= _MIN_DIGITS else _ROOMY_DIGITS
            return cls(shape="digits" if is_text else "integer", width=width)
        for shape, pattern in _SHAPES.items():
            if sample.str[:200].str.fullmatch(pattern).mean() >= _MOSTLY:
                return cls(shape=shape)
        return cls()

    @classmethod
    def read(cls, text: str | None) -> Self:
        return cls() if text is None else cls.model_validate_json(text)

    @property
    def text(self) -> str | None:
        """As a column's `form`."""
        return None if self == Form() else self.model_dump_json(exclude_defaults=True)

    def within(self, length: int | None) -> "Form":
        """For a database's column that holds only so many characters or digits."""
        if length is None or (self.width or _LENGTHS[self.shape]) <= length:
            return self
        shape = self.shape if self.shape in ("integer", "digits") else "text"
        return Form(shape=shape, width=length)
