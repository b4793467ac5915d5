"""What a column is, however it was agreed. These classes are stored in every model file.

A cell is encoded as one float64. Its whole part is a code: a category, a bin, or "missing".
Its fraction is the position within a bin, and means nothing for other codes.
"""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Discriminator, NonNegativeFloat, Tag, model_validator

from fedgen.config.settings import Section
from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.placeholders import placeholders
from fedgen.tables.kinds import CATEGORY, ID, Kind, OrderedKind, Style, all_kinds
from fedgen.tables.kinds.category import Listed
from fedgen.tables.kinds.identifier import Identifier
from fedgen.text.numbers import as_numbers
from fedgen.text.output import as_text_dtype
from fedgen.text.rounding import on_grid
from fedgen.text.spellings import respelled

# Keeps a position from carrying into the next code.
_LAST_POSITION = 1 - 1e-9


class _Column(Section):
    name: str
    kind: Kind
    # The pandas dtype that the sites' DataFrames or Parquet files had.
    dtype: str | None = None
    # How its cells are written: a set's separator, a clock's form, a date's digits, or a `Form`.
    form: str | None = None
    # About how many rows hold each code. A code with a count of 0 is never generated.
    counts: tuple[NonNegativeFloat, ...]

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def missing(self) -> int:
        """The code of an empty cell, which follows those of the values."""
        raise NotImplementedError

    @property
    def style(self) -> Style:
        return Style(self.dtype, self.form, has_gaps=self.counts[self.missing] > 0)

    def written(self, cells: Any) -> pd.Series:
        """Returns decoded cells in the dtype or the form that the sites' tables had."""
        return self.kind.written(pd.Series(cells, dtype=cells.dtype, name=self.name), self.style)

    def _check_counts(self, extra_codes: int) -> None:
        if self.size != self.missing + extra_codes or not any(self.counts[: self.missing + 1]):
            raise ValueError(f"the counts of {self.name} do not match its codes")


class CategoryColumn(_Column):
    """Codes: each of `values`, missing, and suppressed (a value too rare to leave any site)."""

    kind: Listed = CATEGORY
    values: tuple[str, ...]
    # The values from least to greatest, if the sites had an ordered categorical.
    order: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_counts(2)
        return self

    @property
    def missing(self) -> int:
        return len(self.values)

    @property
    def suppressed(self) -> int:
        return len(self.values) + 1

    @property
    def style(self) -> Style:
        return replace(super().style, values=self.values, order=self.order)

    def encode(self, cells: pd.Series) -> np.ndarray:
        texts = respelled(cells.astype(object), self.values)
        codes = pd.Index(self.values, dtype=object).get_indexer(texts)
        codes[codes < 0] = self.suppressed
        codes[cells.isna().to_numpy()] = self.missing
        return codes.astype(np.float64)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        return np.array([*self.values, None, None], dtype=object)[encoded.astype(np.int64)]


class NumberColumn(_Column):
    """Codes: each bin from `lows[i]` to `highs[i]` inclusive, and missing. Times are in seconds.

    A bin may be a single value, such as a spike at zero. A value in no bin goes to the nearest.
    """

    kind: OrderedKind
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    # Every value is a multiple of it, unless it is 0.
    step: NonNegativeFloat
    # Whether its numbers are codes, of which neighbours have nothing in common.
    holds_codes: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_counts(1)
        if not self.lows or (np.diff(np.stack([self.lows, self.highs], 1).ravel()) < 0).any():
            raise ValueError(f"the bins of {self.name} are not in order")
        return self

    @property
    def missing(self) -> int:
        return len(self.lows)

    def encode(self, cells: pd.Series) -> np.ndarray:
        numbers = as_numbers(cells)
        if self.holds_codes:  # Like a rare category, a rare code becomes any other by chance.
            is_rare = ~np.isnan(numbers) & ~np.isin(numbers, self.lows)
            counts, rng = np.array(self.counts[:-1]), np.random.default_rng(len(numbers))
            numbers[is_rare] = rng.choice(self.lows, is_rare.sum(), p=counts / counts.sum())
        return self.positions(numbers)

    def positions(self, numbers: np.ndarray) -> np.ndarray:
        lows, highs = np.array(self.lows), np.array(self.highs)
        is_missing = np.isnan(numbers)
        numbers = on_grid(np.where(is_missing, lows[0], numbers), self.step)
        numbers = numbers.clip(lows[0], highs[-1])
        codes = np.searchsorted(lows, numbers, side="right") - 1
        following = np.minimum(codes + 1, len(lows) - 1)
        codes = np.where(numbers - highs[codes] > lows[following] - numbers, following, codes)
        widths = (highs - lows + self.step)[codes]
        within = (numbers - lows[codes] + self.step / 2) / np.where(widths, widths, 1)
        return np.where(is_missing, self.missing, codes + within.clip(0, _LAST_POSITION))

    def numbers(self, encoded: np.ndarray) -> np.ndarray:
        codes = encoded.astype(np.int64)
        lows, highs = np.array([*self.lows, np.nan])[codes], np.array([*self.highs, np.nan])[codes]
        numbers = lows - self.step / 2 + (encoded - codes) * (highs - lows + self.step)
        return on_grid(numbers, self.step).clip(lows, highs)

    def clipped(self, numbers: np.ndarray) -> np.ndarray:
        """Each number, or if it lies in no bin the nearest that does."""
        lows, highs = np.array(self.lows), np.array(self.highs)
        nearest = np.searchsorted((highs[:-1] + lows[1:]) / 2, numbers)
        return numbers.clip(lows[nearest], highs[nearest])

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        return self.from_numbers(self.numbers(encoded))

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return self.kind.from_numbers(numbers, self.step)

    @property
    def style(self) -> Style:
        return replace(super().style, step=self.step, low=self.lows[0], high=self.highs[-1])

    def written(self, cells: Any) -> pd.Series:
        # Numbers and dates are text if they carry marks, such as <0.01.
        if pd.api.types.is_string_dtype(cells.dtype):
            return as_text_dtype(pd.Series(cells, dtype=object, name=self.name), self.dtype)
        return super().written(cells)


class PlaceholderColumn(_Column):
    """Identifiers, names and free text. Codes: present and missing. No value is kept."""

    kind: Identifier = ID

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_counts(1)
        return self

    @property
    def missing(self) -> int:
        return 1

    def encode(self, cells: pd.Series) -> np.ndarray:
        return cells.isna().to_numpy(np.float64)

    def decode(self, encoded: np.ndarray, prefix: str = "fake", first: int = 0) -> np.ndarray:
        cells = placeholders(Form.read(self.form), self.name, prefix, first, len(encoded))
        cells[encoded >= self.missing] = None
        return cells

    def written(self, cells: Any) -> pd.Series:
        if Form.read(self.form).shape != "integer":
            return super().written(cells)
        has_gaps = self.style.has_gaps or pd.isna(cells).any()
        return pd.Series(cells, dtype="Int64" if has_gaps else "int64", name=self.name)


def _class_name(column: Any) -> str:
    name = column.get("kind") if isinstance(column, dict) else getattr(column, "kind", None)
    kind = next((kind for kind in all_kinds() if kind == name), CATEGORY)
    if kind.is_ordered:
        return "number"
    return "placeholder" if kind.is_identifier else "category"


Column = Annotated[
    Annotated[CategoryColumn, Tag("category")]
    | Annotated[NumberColumn, Tag("number")]
    | Annotated[PlaceholderColumn, Tag("placeholder")],
    Discriminator(_class_name),
]
