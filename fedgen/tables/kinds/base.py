"""What a kind of column must know about its cells.

A kind is also its own name as text, which is how files, messages and declarations hold it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic_core import core_schema

from fedgen.text import output
from fedgen.text.cells import is_text, means_missing, spelled
from fedgen.text.rounding import NUMBER_STEPS, find_step

# Gives the value of a text, or None if it cannot read it.
Reader = Callable[[str], Any]
# Reads texts with the best of several readers, which are named by their formats.
ReadAll = Callable[[Mapping[str, Reader], list[str]], list[Any]]

_SAMPLE = 200
# More different values than a scale such as 1, 2, 3, "4+" or a list of doses has.
_MANY_VALUES = 15
_POWERS_OF_TWO = 2.0 ** np.arange(63)

_by_name: dict[str, "Kind"] = {}


class Spelling(NamedTuple):
    """A file's way with cells that can be read in two, such as 1,234 and 01/02/2024."""

    numbers: str = "decimal-point"
    dates: str = "%d/%m/%Y"


@dataclass(frozen=True)
class RawColumn:
    """A column as its source gave it, with what the user declared about it."""

    name: str
    origin: str
    cells: pd.Series
    declared: "Kind | None" = None
    format: str | None = None
    has_bounds: bool = False
    # Whether its source had it as a pandas categorical.
    is_categorical: bool = False
    # Whether its source stores numbers as such, so that a point in them is decimal.
    stores_numbers: bool = False

    @cached_property
    def texts(self) -> list[str]:
        """The distinct ones, or none if the column is typed."""
        return self.cells.cat.categories.tolist() if is_text(self.cells) else []

    @cached_property
    def filled_texts(self) -> list[str]:
        return [text for text in self.texts if not means_missing(text)]

    @cached_property
    def sample(self) -> list[str]:
        return self.filled_texts[:: max(1, len(self.filled_texts) // _SAMPLE)]

    @cached_property
    def is_varied(self) -> bool:
        values = len(self.filled_texts)
        return values > _MANY_VALUES or values > max(4, self.cells.count() / 2)

    def is_mostly(self, fitting: int) -> bool:
        """Whether so many texts of the sample are enough to give the column their kind.

        Many numbers and a few words are numbers with mistakes, which the reader will point out.
        """
        mistakes = max(1, len(self.sample) // 10) if self.is_varied else 0
        return bool(self.sample) and fitting >= len(self.sample) - mistakes

    @cached_property
    def digit_texts(self) -> list[str]:
        """The distinct values as text, unless the first rows hold more than digits."""
        filled = self.cells.dropna()
        firsts = (spelled(cell).removesuffix(".0") for cell in filled[:20])
        if not all(text.isdecimal() or means_missing(text) for text in firsts):
            return []
        texts = self.texts or map(spelled, filled.unique())
        return [text for text in texts if not means_missing(text)]


@dataclass(frozen=True)
class Style:
    """All that decides how a column's samples are written, so that every chunk is alike."""

    dtype: str | None
    form: str | None
    has_gaps: bool
    # Of categories.
    values: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    # Of an ordered kind.
    step: float = 0.0
    low: float = 0.0
    high: float = 0.0


class Kind(str):
    """Other code asks a kind for its traits and methods, and never for its name."""

    # What a message calls its values.
    plural: ClassVar[str] = "text"
    # Kinds are asked whether they recognise a column from the lowest rank up.
    rank: ClassVar[int] = 50
    is_declarable: ClassVar[bool] = True

    # The model learns its values from a list, or as points on a line.
    is_category: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False
    # No value leaves a site, and samples get placeholders.
    is_identifier: ClassVar[bool] = False
    is_dropped: ClassVar[bool] = False
    is_empty: ClassVar[bool] = False
    # Of ordered kinds: plain numbers, only whole ones, points in the calendar, and clock readings.
    is_numeric: ClassVar[bool] = False
    is_whole: ClassVar[bool] = False
    is_date: ClassVar[bool] = False
    is_clock: ClassVar[bool] = False
    # Whether its values say when, as opposed to how much.
    is_moment: ClassVar[bool] = False

    def __new__(cls, name: str) -> Self:
        _by_name[name] = kind = super().__new__(cls, name)
        return kind

    def __reduce__(self) -> tuple[Any, ...]:
        return Kind.named, (str(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        as_name = core_schema.plain_serializer_function_ser_schema(str)
        return core_schema.no_info_after_validator_function(
            cls.named, core_schema.str_schema(), serialization=as_name
        )

    @classmethod
    def named(cls, name: str) -> Self:
        if not isinstance(kind := _by_name.get(name), cls):
            known = sorted(k for k in _by_name.values() if isinstance(k, cls) and k.is_declarable)
            raise ValueError(f"the kind must be one of {', '.join(known)}")
        return kind

    @property
    def is_modelled(self) -> bool:
        return self.is_category or self.is_ordered

    @property
    def is_text(self) -> bool:
        return self.is_category or self.is_identifier

    @property
    def is_withheld(self) -> bool:
        return self.is_identifier or self.is_dropped

    @property
    def ordered(self) -> "OrderedKind":
        """The kind itself, for code that has found it to be ordered."""
        assert isinstance(self, OrderedKind)
        return self

    @property
    def read_as(self) -> "Kind":
        """The kind that a column which is declared as this one has in a table."""
        return self

    @property
    def widest(self) -> "Kind":
        """The kind that holds the values of this one and of its like."""
        return self

    def recognises(self, column: RawColumn) -> bool:
        return False

    def refined(self, column: RawColumn, values: pd.Series) -> "Kind":
        """Returns the kind of a recognised column, now that its values are read."""
        return self

    def form_of(self, column: RawColumn) -> str | None:
        """Returns how the cells are written, where samples are to be written in the same way."""
        return None

    def check_format(self, pattern: str) -> None:
        """Raises ValueError unless the kind can be declared with this `format`."""
        if pattern not in ("decimal-point", "decimal-comma"):
            raise ValueError("format is decimal-point, decimal-comma, or a date's as in %d/%m/%Y")

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        """Returns sampled values in the dtype or the form that the sites' tables had."""
        return output.as_text_dtype(values, style.dtype)


class OrderedKind(Kind):
    """Its values lie on a line, and are learned in bins. Bins hold them as float64.

    A new kind needs `read_text` and `label`. The rest suits values that are whole numbers.
    """

    is_ordered = True
    # What a message calls one value, and how `where` takes one.
    noun: ClassVar[str] = "value"
    example: ClassVar[str] = "a value as its cells hold one"
    # The grids that its values may lie on, coarsest first. Values on none have `finest_step`.
    steps: ClassVar[tuple[float, ...]] = tuple(step for step in NUMBER_STEPS if step.is_integer())
    finest_step: ClassVar[float] = 1.0
    # The steps that a private site counts cells for. See `vote`.
    voted_steps: ClassVar[tuple[float, ...]] = (1.0,)
    # Whether the sites vote on the step even if the kind is declared.
    needs_vote: ClassVar[bool] = False
    # The units in which a chart's edges may be round.
    chart_units: ClassVar[tuple[int, ...]] = (1,)
    # How far a value may be off after it was written and read again.
    tolerance: ClassVar[float] = 0.0
    # Whether a spreadsheet could take a written value for a formula.
    needs_escape: ClassVar[bool] = True

    def read_text(self, text: str) -> Any:
        """Returns the value of one cell, or None."""
        raise NotImplementedError

    def label(self, number: float, width: float = 0.0) -> str:
        """Returns a value as text. A chart passes the `width` of its bars, to shorten it."""
        raise NotImplementedError

    # Reading a whole column.

    def recognises(self, column: RawColumn) -> bool:
        return column.is_mostly(sum(self.read_text(text) is not None for text in column.sample))

    def is_typed(self, cells: pd.Series) -> bool:
        """Whether the source's own dtype holds the values already."""
        return not is_text(cells) and cells.dtype.kind not in "Mm"

    def mark_of(self, text: str, column: RawColumn) -> str | None:
        """Returns what a cell says beside its value, such as the < of a censored number."""
        return None

    def is_blank(self, text: str) -> bool:
        return means_missing(text)

    def read(self, column: RawColumn, read_all: ReadAll) -> pd.Series:
        """Returns a value for each of the column's distinct texts."""
        return self.series(read_all({self: self.read_text}, column.texts))

    def series(self, values: list[Any]) -> pd.Series:
        """Returns the values as `Table.frame` holds them."""
        return pd.Series(values, dtype="float64")

    # Reading each cell by itself, so that no row can change how another is read.

    def cell_reader(self, column: RawColumn, spelling: Spelling, *, is_agreed: bool) -> Reader:
        """`is_agreed` says that the column is known to be of this kind."""
        return self.read_text

    def vote(self, text: str, read: Reader) -> float | None:
        """Returns one of `voted_steps`, or None for a cell of another kind."""
        return None if read(text) is None else self.voted_steps[-1]

    def form_reader(self, form: str | None) -> Reader | None:
        """Returns a reader for a form whose cells do not show their kind by themselves."""
        return None

    # Declarations and bins.

    def read_bound(self, bound: Any) -> float | datetime:
        """Returns a declared `min` or `max`, or raises ValueError."""
        if (value := self.read_text(str(bound))) is None:
            raise ValueError(f"expected {self.example}")
        return float(value)

    def round_bounds(self, low: float, high: float) -> tuple[Any, Any]:
        """Returns a `min` and a `max` to declare, for values within these."""
        return self.label(low), self.label(high)

    def step_of(self, numbers: np.ndarray, exceptions: int) -> float:
        """Returns the coarsest grid that all numbers, but for `exceptions` of them, lie on."""
        return find_step(numbers, self.steps, exceptions) or self.finest_step

    def declared_step(self, low: float | None, high: float | None) -> float:
        """Returns the step of a column on which the sites do not vote."""
        return 1.0

    def public_edges(self, step: float) -> np.ndarray:
        """Returns edges, in steps, that need no knowledge of the rows."""
        return np.r_[-_POWERS_OF_TWO[::-1], 0, _POWERS_OF_TWO]

    def highest(self, step: float) -> float | None:
        """Returns the highest value that there is, if there is one."""
        return None

    # Samples.

    def from_numbers(self, numbers: np.ndarray, step: float) -> np.ndarray:
        """Returns the numbers of bins as `Table.frame` holds values."""
        return numbers

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        return output.as_text_dtype(output.each(values, self.label), style.dtype)

    def where_number(self, text: str, form: str | None) -> float:
        """Returns the number of a value in `where`. NaN or a ValueError says that it has none."""
        return math.nan if (value := self.read_text(text)) is None else float(value)

    def range_end(self, text: str, number: float) -> float:
        """Returns the last number that a value in `where` takes in, as a month does its days."""
        return number


def all_kinds() -> list[Kind]:
    return sorted(_by_name.values(), key=lambda kind: (kind.rank, kind))


def first_reading(readers: list[Reader], text: str) -> Any:
    return next((value for read in readers if (value := read(text)) is not None), None)


def preferring(readers: Mapping[str, Reader], pattern: str) -> list[Reader]:
    """Returns the readers, with that of this format first."""
    return [readers[name] for name in sorted(readers, key=lambda name: name != pattern)]
