"""The kind of a column that the user did not declare."""

import re

import pandas as pd
from pandas.api.types import is_datetime64_dtype

from fedgen.progress import log
from fedgen.tables.read import dates, numbers
from fedgen.tables.read.cells import as_text, is_text, means_missing, spelled
from fedgen.tables.read.columns import CODED, Kind
from fedgen.tables.read.identifiers import (
    header_marks_identifier,
    header_words,
    integers_are_identifiers,
    text_is_identifier,
)
from fedgen.tables.read.parsing import Cells

_SAMPLE = 200
_DATE_HEADER = re.compile(r"\b(date|dob)\b|datum")
# More different values than a scale such as 1, 2, 3, "4+" or a list of doses has.
_MANY_VALUES = 15


def guess(cells: Cells, name: str, dtype: str | None) -> tuple[Kind, pd.Series]:
    """The kind, and the values read as that kind."""
    if declared := cells.spec(name).kind:
        return declared, cells.read(name, declared)
    column = cells.frame[name]
    is_categorical = dtype in ("category", *CODED.values())
    kind = "category" if is_categorical and column.count() else _family(name, column)
    if kind == "number" and _holds_compact_days(cells, name):
        kind = "date"
    if kind == "category" and text_is_identifier(name, as_text(column)):
        kind = "id"
    values = cells.read(name, kind)
    if kind == "number" and (values.dropna() % 1 == 0).all():
        if integers_are_identifiers(name, values):
            return "id", cells.read(name, "id")
        kind = "integer"
    if kind == "category":
        _warn_of_spellings(cells, name, values)
    return kind, values


def _family(name: str, column: pd.Series) -> Kind:
    if not is_text(column):
        typed: Kind = "date" if is_datetime64_dtype(column) else "number"
        return typed if column.count() else "empty"
    texts = [text for text in column.cat.categories.tolist() if not means_missing(text)]
    if not texts:
        return "empty"
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    is_varied = len(texts) > _MANY_VALUES or len(texts) > max(4, column.count() / 2)
    # Many numbers and a few words are numbers with mistakes, which the reader will point out.
    needed = len(sample) - max(1, len(sample) // 10) if is_varied else len(sample)
    if sum(map(dates.is_date, sample)) >= needed:
        return "date"
    if _DATE_HEADER.search(header_words(name)) and all(map(dates.is_numbered_day, texts)):
        return "date"
    if header_marks_identifier(name, column.count(), len(texts)) and not all(
        map(numbers.is_number, texts)
    ):
        return "category"  # Invoice 536379 and its cancellation C536379.
    if sum(map(numbers.is_number, sample)) < needed:
        return "category"
    are_phones = all(text.startswith("+") and len(text) > 9 and "." not in text for text in sample)
    are_doses = not is_varied and any(text[-1].isalpha() for text in sample)
    units = numbers.units(sample)
    are_labels = not units.isdisjoint(numbers.CURRENCY_CODES) and (len(units) > 1 or not is_varied)
    are_codes = any(map(numbers.is_code, texts))
    return "category" if are_phones or are_doses or are_labels or are_codes else "number"


def _holds_compact_days(cells: Cells, name: str) -> bool:
    """20240131 as an integer. Declared bounds that are numbers say that it is to stay one."""
    column, spec = cells.frame[name], cells.spec(name)
    is_bounded = (spec.min, spec.max) != (None, None)
    if is_text(column) or is_bounded or not _DATE_HEADER.search(header_words(name)):
        return False
    days = map(spelled, column.dropna().unique())
    return all(len(day) == 8 and dates.is_numbered_day(day) for day in days)


def _warn_of_spellings(cells: Cells, name: str, values: pd.Series) -> None:
    distinct = values.dropna().unique()
    if len({text.casefold().rstrip(".") for text in distinct}) < len(distinct):
        log.warning(
            "Column %r of %s has values that differ only in case or a full stop. "
            "They count as different categories.",
            *(name, cells.origin),
        )
