"""The kind of a column that the user did not declare."""

import re

import numpy as np
import pandas as pd

from fedgen.progress import log
from fedgen.tables.read import clocks, dates, numbers, tags
from fedgen.tables.read.cells import (
    as_text,
    family,
    is_sheet_error,
    is_text,
    means_missing,
    spelled,
    text_cells,
)
from fedgen.tables.read.columns import CLOCKS, Kind, column_key
from fedgen.tables.read.dtype_names import categorical
from fedgen.tables.read.identifiers import (
    header_marks_code,
    header_marks_diagnosis,
    header_marks_identifier,
    header_words,
    integers_are_identifiers,
    text_is_identifier,
)
from fedgen.tables.read.parsing import Cells

_SAMPLE = 200
_DATE_HEADER = re.compile(r"\b(date|dob)\b|datum")
_MOMENT_HEADER = re.compile(r"\b(date|epoch|unix|ts|at|created|updated)\b|time")
# More different values than a scale such as 1, 2, 3, "4+" or a list of doses has.
_MANY_VALUES = 15
_MANY_ERRORS = 0.1
_MIN_TIMES, _MIN_HOURS = 30, 6


def guess(cells: Cells, name: str, dtype: str | None) -> tuple[Kind, pd.Series]:
    """The kind, and the values read as that kind."""
    if declared := cells.spec(name).read_as:
        return declared, cells.read(name, declared)
    column = cells.frame[name]
    if not column.count():
        kind: Kind = "empty"
    elif categorical(dtype):
        kind = "category"
    elif _holds_digit_dates(cells, name):
        kind = "date"
    elif _digit_clock(cells, name):
        kind = "time"
    else:
        kind = _family_of_text(cells, name) if is_text(column) else family(column)
    if kind == "category" and _holds_identifiers(cells, name):
        kind = "id"
    values = cells.read(name, kind)
    if kind == "number" and (values.dropna() % 1 == 0).all():
        if values.count() and integers_are_identifiers(name, values):
            return "id", cells.read(name, "id")
        kind = "integer"
    if kind == "category":
        _warn_of_spellings(cells, name, values)
    _warn_of_errors(cells, name)
    return kind, values


def form_of(cells: Cells, name: str, kind: Kind, dtype: str | None) -> str | None:
    """How the cells are written, where samples are to be written in the same way."""
    texts = cells.texts(name)
    if kind == "time" and (form := clocks.digit_form(_distinct_digits(cells, name))):
        return form
    if kind in CLOCKS:
        return clocks.form_of(texts, kind) if texts else None
    if kind == "category":
        return None if categorical(dtype) and not cells.spec(name).kind else cells.separator(name)
    # A user who declares a date, or writes one as text under such a header, gets timestamps.
    is_named = texts and _DATE_HEADER.search(header_words(name))
    if kind == "date" and not (cells.spec(name).kind or is_named):
        return _digit_form(cells, name)
    return None


def _family_of_text(cells: Cells, name: str) -> Kind:
    rows = cells.frame[name].count()
    texts = [text for text in cells.texts(name) if not means_missing(text)]
    if not texts:
        return "empty"
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    is_varied = len(texts) > _MANY_VALUES or len(texts) > max(4, rows / 2)
    # Many numbers and a few words are numbers with mistakes, which the reader will point out.
    needed = len(sample) - max(1, len(sample) // 10) if is_varied else len(sample)
    if sum(map(dates.is_date, sample)) >= needed:
        return "date"
    if _DATE_HEADER.search(header_words(name)) and all(map(dates.is_numbered_day, texts)):
        return "date"
    is_clock = is_varied or all(":" in text for text in texts)  # Not a choice of 3 or 7 days.
    if is_clock and sum(map(_is_clock, sample)) >= needed:
        are_times = all(clocks.read_time(text) is not None for text in filter(_is_clock, texts))
        return "time" if are_times else "duration"
    if header_marks_identifier(name, rows, len(texts)) and not all(map(numbers.is_number, texts)):
        return "category"  # Invoice 536379 and its cancellation C536379.
    plain = sum(map(numbers.is_number, sample))
    censored = sum(numbers.limit_of(text) is not None for text in sample)
    if plain + censored * (is_varied and plain > censored) < needed:
        return "category"
    are_phones = all(text.startswith("+") and len(text) > 9 and "." not in text for text in sample)
    are_doses = not is_varied and any(text[-1].isalpha() for text in sample)
    units = numbers.units(sample)
    are_labels = not units.isdisjoint(numbers.CURRENCY_CODES) and (len(units) > 1 or not is_varied)
    if are_phones or are_doses or are_labels or _are_codes(cells, name, texts):
        return "category"
    return "number"


def _is_clock(text: str) -> bool:
    return any(read(text) is not None for read in clocks.READERS.values())


def _are_codes(cells: Cells, name: str, texts: list[str]) -> bool:
    """For texts that are mostly numbers."""
    if any(map(numbers.is_code, texts)):
        return True
    if header_marks_diagnosis(name) and any(re.search(r"\.0*[1-9]", t) for t in texts):
        return True
    lettered = [
        t for t in filter(numbers.LETTERED_CODE.fullmatch, texts) if not numbers.is_number(t)
    ]
    # One such cell may be a slip of the finger.
    if cells.frame[name].isin(lettered).sum() < 2:
        return False
    log.warning(
        "Column %r of %s has codes with letters among numbers, so all its values count as codes. "
        "If it is a measurement, give it `kind: number` in data.columns.",
        *(name, cells.origin),
    )
    return True


def _holds_digit_dates(cells: Cells, name: str) -> bool:
    """Declared bounds that are numbers say that 20240131 is to stay one."""
    spec = cells.spec(name)
    if (spec.min, spec.max) != (None, None) or not (form := _digit_form(cells, name)):
        return False
    distinct = cells.frame[name].nunique()
    if form in dates.EPOCHS and not _MOMENT_HEADER.search(header_words(name)):
        return False
    if _DATE_HEADER.search(header_words(name)):
        return True
    is_identifier = header_marks_identifier(name, len(cells.frame), distinct)
    return distinct >= dates.DIGIT_FORMS[form] and not is_identifier


def _digit_form(cells: Cells, name: str) -> str | None:
    column = cells.frame[name]
    if not is_text(column) and not (column.dtype.kind == "f" and 100_000 < column.max() < 10**14):
        return None
    return dates.digit_form(_distinct_digits(cells, name))


def _digit_clock(cells: Cells, name: str) -> bool:
    """Such as 517 and 2359. Among many other numbers, some would end in 60 or more."""
    spec, column = cells.spec(name), cells.frame[name]
    if (spec.min, spec.max) != (None, None):
        return False
    if not is_text(column) and not (column.dtype.kind == "f" and column.max() <= 2400):
        return False
    texts = _distinct_digits(cells, name)
    if not clocks.digit_form(texts) or header_marks_code(name):
        return False
    times = [divmod(int(float(text)), 100) for text in texts]
    hours, minutes = ({time[part] for time in times if time[0]} for part in (0, 1))
    # Rooms, which are numbered floor by floor, have no second half of an hour.
    is_spread = len(hours) >= _MIN_HOURS and max(minutes) >= 45 and len(minutes) >= 4
    is_identifier = header_marks_identifier(name, len(column), len(texts))
    return is_spread and sum(hour > 0 for hour, _ in times) >= _MIN_TIMES and not is_identifier


def _distinct_digits(cells: Cells, name: str) -> list[str]:
    """No texts if the first rows hold anything else, which rules out most columns at no cost."""
    column = cells.frame[name].dropna()
    firsts = (spelled(cell).removesuffix(".0") for cell in column[:20])
    if not all(text.isdecimal() or means_missing(text) for text in firsts):
        return []
    texts = cells.texts(name) or map(spelled, column.unique())
    return [text for text in texts if not means_missing(text)]


def _holds_identifiers(cells: Cells, name: str) -> bool:
    """Sets differ from row to row like identifiers, so they are judged by their tags."""
    if not (separator := cells.separator(name)):
        return text_is_identifier(name, as_text(cells.frame[name]))
    found = [tag for text in cells.texts(name) for tag in tags.tags_in(text, separator)]
    return text_is_identifier(name, text_cells(np.arange(len(found)), found))


def _warn_of_errors(cells: Cells, name: str) -> None:
    errors = list(filter(is_sheet_error, cells.texts(name)))
    if errors and (share := cells.frame[name].isin(errors).mean()) >= _MANY_ERRORS:
        log.warning(
            "Column %r of %s has a spreadsheet's error, such as %s, in %.0f%% of its rows. "
            "Those cells count as missing.",
            *(name, cells.origin, errors[0], 100 * share),
        )


def _warn_of_spellings(cells: Cells, name: str, values: pd.Series) -> None:
    distinct = values.dropna().unique()
    if len({column_key(text).rstrip(".") for text in distinct}) < len(distinct):
        log.warning(
            "Column %r of %s has values that differ only in case, spaces, width or a full stop. "
            "They count as different categories.",
            *(name, cells.origin),
        )
