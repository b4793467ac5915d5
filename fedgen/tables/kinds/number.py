"""Measurements and amounts."""

import math
import re
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar

import pandas as pd
from pandas.api import types

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.kinds.base import (
    Kind,
    OrderedKind,
    RawColumn,
    ReadAll,
    Reader,
    Spelling,
    Style,
    first_reading,
    preferring,
)
from fedgen.tables.kinds.identifier import ID
from fedgen.text import numbers, output
from fedgen.text.cells import is_text
from fedgen.text.identifiers import (
    header_marks_code,
    header_marks_diagnosis,
    header_marks_identifier,
    integers_are_identifiers,
)
from fedgen.text.rounding import NUMBER_STEPS, written_out

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]+)?")
_LONG_AND_NOT_ROUND = re.compile(r"[0-9]{4,}[1-9]")


class Number(OrderedKind):
    plural = "numbers"
    noun = "number"
    example = "a number"
    rank = 70
    is_numeric = True
    steps = NUMBER_STEPS
    finest_step = 0.0
    voted_steps: ClassVar[tuple[float, ...]] = (0.1, 0.01, 0.001, 1e-4, 1e-6, 1e-9)
    needs_vote = True

    def recognises(self, column: RawColumn) -> bool:
        if not is_text(column.cells):
            return self.is_typed(column.cells)
        return _are_numbers(column) and not any(_signs_of_codes(column))

    def refined(self, column: RawColumn, values: pd.Series) -> Kind:
        if (values.dropna() % 1 != 0).any():
            return self
        if values.count() and integers_are_identifiers(column.name, values):
            return ID
        return Kind.named("integer")

    def mark_of(self, text: str, column: RawColumn) -> str | None:
        return None if column.declared or numbers.limit_of(text) is None else text

    def read_text(self, text: str) -> Any:
        return first_reading(list(numbers.READERS.values()), text)

    def read(self, column: RawColumn, read_all: ReadAll) -> pd.Series:
        texts = column.texts if column.declared else list(map(_uncensored, column.texts))
        if (plain := numbers.plain_numbers(texts)) is not None:
            return plain
        if len(units := numbers.units(texts)) > 1:
            listed = " and ".join(sorted(units))
            mixes = f"Column {column.name!r} of {column.origin} mixes {listed}."
            if not column.declared:
                raise FedgenError(
                    f"{mixes} Convert it to one unit, or give it `kind: category` in data.columns."
                )
            log.warning("%s The units are dropped, and nothing is converted.", mixes)
        return numbers.number_series(read_all(numbers.READERS, texts))

    def cell_reader(self, column: RawColumn, spelling: Spelling, *, is_agreed: bool) -> Reader:
        preferred = column.format or spelling.numbers
        readers = preferring(numbers.READERS, preferred)
        point_is_decimal = column.stores_numbers or preferred != "decimal-comma"

        def read(text: str) -> Any:
            if point_is_decimal and _PLAIN_NUMBER.fullmatch(text):
                return float(text)
            return first_reading(readers, numbers.limit_of(text) or text)

        return read

    def vote(self, text: str, read: Reader) -> float | None:
        if (number := read(text)) is None or numbers.is_code(text):
            return None
        return self._voted_step(number)

    def _voted_step(self, number: float) -> float | None:
        fitting = (step for step in self.voted_steps if lies_on(number, step))
        return next(fitting, self.voted_steps[-1])

    def read_bound(self, bound: Any) -> float | datetime:
        return number_or_moment(bound)

    def round_bounds(self, low: float, high: float) -> tuple[Any, Any]:
        digits = -math.floor(math.log10((high - low) / 2 or 1))
        digits = min(digits, 0) if self.is_whole else digits
        first, last = math.floor(low * 10.0**digits), math.ceil(high * 10.0**digits)
        if digits > 0:
            return round(first * 10.0**-digits, digits), round(last * 10.0**-digits, digits)
        return first * 10**-digits, last * 10**-digits

    def declared_step(self, low: float | None, high: float | None) -> float:
        if self.is_whole or low is None or high is None:
            return 1.0
        return float(f"1e{math.floor(math.log10(high - low or 1)) - 4}")

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        dtype = output.nullable(output.dtype_named(style.dtype), style.has_gaps)
        if style.dtype == "object[decimal]" or output.ARROW_DECIMAL.fullmatch(style.dtype or ""):
            exact = output.each(values, lambda number: Decimal(written_out(number, style.step)))
            return exact if dtype is None else exact.astype(dtype)
        return self._in_dtype(values, dtype, style)

    def _in_dtype(self, values: pd.Series, dtype: Any, style: Style) -> pd.Series:
        return values.astype(dtype) if types.is_float_dtype(dtype) else values

    def where_number(self, text: str, form: str | None) -> float:
        return float(text)

    def label(self, number: float, width: float = 0.0) -> str:
        if not width:
            return repr(number).removesuffix(".0")
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e10 and width >= 1 else f"{number:.7g}"


def lies_on(number: float, step: float) -> bool:
    """For a step that is a power of ten."""
    return round(number, round(-math.log10(step))) == number


def number_or_moment(bound: Any) -> Any:
    """Returns a declared bound as what it looks like, whether or not that suits its column."""
    if not isinstance(bound, str | date):
        return bound
    try:
        return float(str(bound))
    except ValueError:
        return datetime.fromisoformat(str(bound)).replace(tzinfo=None)


def _uncensored(text: str) -> str:
    """Returns the limit of <0.01, and a missing value for a text such as <LOD."""
    limit = numbers.limit_of(text)
    return text if limit is None else limit or "NA"


def _are_numbers(column: RawColumn) -> bool:
    texts = column.filled_texts
    is_identifier = header_marks_identifier(column.name, column.cells.count(), len(texts))
    if is_identifier and not all(map(numbers.is_number, texts)):
        return False  # Invoice 536379 and its cancellation C536379.
    plain = sum(map(numbers.is_number, column.sample))
    censored = sum(numbers.limit_of(text) is not None for text in column.sample)
    return column.is_mostly(plain + censored if column.is_varied and plain > censored else plain)


def _signs_of_codes(column: RawColumn) -> Iterator[bool]:
    """For texts that are mostly numbers. The slower tests come last."""
    sample, texts, is_varied = column.sample, column.filled_texts, column.is_varied
    are_phones = all(text.startswith("+") and len(text) > 9 and "." not in text for text in sample)
    are_doses = not is_varied and any(text[-1].isalpha() for text in sample)
    units = numbers.units(sample)
    are_labels = not units.isdisjoint(numbers.CURRENCY_CODES) and (len(units) > 1 or not is_varied)
    yield are_phones or are_doses or are_labels
    yield any(map(numbers.is_code, texts))
    yield header_marks_diagnosis(column.name) and any(re.search(r"\.0*[1-9]", t) for t in texts)
    yield _has_lettered_codes(column)


def _has_lettered_codes(column: RawColumn) -> bool:
    like_codes = filter(numbers.LETTERED_CODE.fullmatch, column.filled_texts)
    lettered = [text for text in like_codes if not numbers.is_number(text)]
    # Among measurements, one such cell may be a slip of the finger.
    needed = 1 if _look_like_codes(column) else 2
    if column.cells.isin(lettered).sum() < needed:
        return False
    log.warning(
        "Column %r of %s has codes with letters among numbers, so all its values count as codes. "
        "If it is a measurement, give it `kind: number` in data.columns.",
        *(column.name, column.origin),
    )
    return True


def _look_like_codes(column: RawColumn) -> bool:
    """Long numbers that are not round seldom come up twice by measuring."""
    if header_marks_code(column.name):
        return True
    repeat = len(column.filled_texts) <= column.cells.count() / 2
    long = [text for text in column.sample if _LONG_AND_NOT_ROUND.fullmatch(text)]
    return repeat and len(long) > len(column.sample) / 2


NUMBER = Number("number")
