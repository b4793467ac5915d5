"""Dates as people write them, with or without a time of day."""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from dateutil.parser import parserinfo

from fedgen.text.cells import means_missing

DAY = 86_400.0  # seconds

_TIME = re.compile(
    r"(?:[T:]|,? +(?:at )?)(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?P<zone>Z|UTC|GMT|(?-i:[A-Z]{2,3}T)|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_COMPACT = re.compile(r"(\d{4})()(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_SHORT = re.compile(r"(\d\d)[-/.](\d\d)[-/.](\d\d)(?!\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
_WORDED = [
    re.compile(rf"{_WEEKDAY}{order},?[-/ ]?(?P<year>\d{{4}}|(?<=\D)\d\d)", re.IGNORECASE)
    for order in (rf"{_DAY}[-/ ]?{_MONTH}", rf"{_MONTH}[-/ ]{_DAY}(?!\d)")
]
_NAMES = parserinfo()
# A year of two digits is the latest that is at most this far ahead.
_YEARS_AHEAD = 10
# Dates as a run of digits, each with the number of different values that rules out chance.
# A count since 1970 could as well be an account's number, so its header must speak of time.
EPOCHS = {"seconds since 1970": 1, "milliseconds since 1970": 1000}
SHORT_FORMS = ("%y%m%d", "%d%m%y", "%m%d%y")
DIGIT_FORMS = {
    "%Y%m%d": 1,
    "%Y%m%d%H%M": 1,
    "%Y%m%d%H%M%S": 1,
    "%d%m%Y": 20,
    "%m%d%Y": 20,
    "%Y%m": 20,
    "%Y%m%d%H": 20,
    **dict.fromkeys(SHORT_FORMS, 50),
    **dict.fromkeys(EPOCHS, 1),
}
_DIGIT_YEARS, _EPOCH_SECONDS = range(1800, 2200), (6e8, 2.2e9)
_MANY_DAYS = 20
_EPOCH = datetime(1970, 1, 1)


def _reader(*, day_first: bool) -> Callable[[str], datetime | None]:
    def read(text: str) -> datetime | None:
        may_have_time = (":" in text or (" " in text and text.count(".") > 1)) and len(text) < 60
        clock = _TIME.search(text) if may_have_time else None
        day = _read_day(text[: clock.start()] if clock else text, day_first)
        if day is None or clock is None:
            return day
        hour, minute = int(clock[1]), int(clock[2])
        second = float((clock[3] or "0").replace(",", "."))
        if hour > (12 if clock[4] else 23) or minute > 59 or second >= 60:
            return None
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4] in "pP")
        # The time as the clock showed it, so that no date moves by a day. `offset_of` has the zone.
        return day + timedelta(hours=hour, minutes=minute, seconds=min(second, 59.999999))

    return read


# The two ways to read 01/02/2024, by the `format` that chooses one.
READERS = {"%d/%m/%Y": _reader(day_first=True), "%m/%d/%Y": _reader(day_first=False)}


def declared_reader(pattern: str) -> Callable[[str], datetime | None]:
    """By a declared format, or else in its order of day and month: sites may spell differently."""
    otherwise = _reader(day_first=pattern.find("%d") < pattern.find("%m"))

    def read(text: str) -> datetime | None:
        if "%y" in pattern and not pattern.startswith("%y") and (moment := otherwise(text)):
            return moment
        try:
            return datetime.strptime(text, pattern).replace(tzinfo=None)
        except ValueError:
            return otherwise(text)

    return read


def is_date(text: str) -> bool:
    """Digits alone are a date only where the column is known to hold dates."""
    return not _NUMBER.fullmatch(text) and any(read(text) is not None for read in READERS.values())


def is_numbered_day(text: str) -> bool:
    """20240131, or a spreadsheet's 45322."""
    return text.isdecimal() and _read_day(text, True) is not None


def digit_form(texts: Collection[str]) -> str | None:
    """The first of `DIGIT_FORMS` that fits all the texts."""
    texts = [text for text in texts if not is_blank(text)]
    fitting = (form for form in DIGIT_FORMS if texts and all(map(digit_reader(form), texts)))
    if (form := next(fitting, None)) not in SHORT_FORMS:
        return form
    if max(len(text.removesuffix(".0")) for text in texts) < 6:
        return None  # A spreadsheet's counts of days.

    def days(form: str) -> int:
        return len({moment.day for moment in map(digit_reader(form), texts) if moment})

    # 210413 fits two ways. Read in the wrong one, a few years are all the days of the month.
    best = max(forms := [form, *fitting], key=days)
    return best if len(forms) == 1 or days(best) >= _MANY_DAYS else None


def as_digits(moment: datetime, form: str) -> str:
    if form in EPOCHS:
        return str(round((moment - _EPOCH).total_seconds() * EPOCHS[form]))
    return moment.strftime(form)


def _from_epoch(per_second: int, text: str) -> datetime | None:
    digits, (first, last) = text.removesuffix(".0"), _EPOCH_SECONDS
    if not digits.isdecimal() or not first <= float(digits) / per_second < last:
        return None
    return _EPOCH + timedelta(milliseconds=int(digits) * 1000 // per_second)


def digit_reader(form: str) -> Callable[[str], datetime | None]:
    if form in EPOCHS:
        return partial(_from_epoch, EPOCHS[form])
    width = len(datetime(2000, 1, 1).strftime(form))

    def read(text: str) -> datetime | None:
        # As a number, 01022024 has lost its first zero. In a column with gaps pandas adds a point.
        text = text.removesuffix(".0")
        if not text.isdecimal() or not width - 1 <= len(text) <= width:
            return None
        try:
            moment = datetime.strptime(text.zfill(width), form)
        except ValueError:
            return None
        if form in SHORT_FORMS:
            return _day(f"{moment:%y}", moment.month, moment.day)
        return moment if moment.year in _DIGIT_YEARS or moment.year == date.max.year else None

    return read


def is_blank(text: str) -> bool:
    """Zeros alone, as in MySQL's 0000-00-00, stand for no date."""
    return means_missing(text) or not text.strip("0-/.: ")


def offset_of(text: str) -> str | None:
    """From UTC, as in +02:00. An abbreviation such as CST may stand for several."""
    clock = _TIME.search(text[-40:])
    zone = (clock and clock["zone"]) or ""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return "+00:00"
    is_offset = zone.startswith(("+", "-")) and int(zone[1:3]) < 24
    return f"{zone[:3]}:{zone[3:].lstrip(':') or '00'}" if is_offset else None


def as_birth(text: str, moment: datetime | None) -> datetime | None:
    """Nobody is born in the future, so there a year of two digits is a century earlier."""
    if moment is None or moment <= datetime.now() or str(moment.year) in text or text.isdigit():
        return moment
    return moment.replace(year=moment.year - 100)


def seem_year_first(texts: list[str]) -> bool:
    """24-01-31 and 24-02-15 span one year if read so, and sixteen if read day first."""
    days = [match for text in texts if (match := _SHORT.match(text))]
    if not days or not all(_day(day[1], int(day[2]), int(day[3])) for day in days):
        return False
    firsts, lasts = ([int(day[group]) for day in days] for group in (1, 3))
    # A few years of monthly rows, each on the first, are day first.
    return max(lasts) - min(lasts) > max(10, max(firsts) - min(firsts))


def date_series(values: list[datetime | None]) -> pd.Series:
    # Microseconds reach 9999-12-31, which databases use for "no end".
    return pd.Series(np.array(values, dtype="datetime64[us]"))


@lru_cache(maxsize=2**16)
def _read_day(text: str, day_first: bool) -> datetime | None:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):  # A spreadsheet's count of days.
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * DAY))
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        return _day(match[1], int(match[3]), int(match[4]))
    if match := _YEAR_LAST.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        # 1.2.10 is a version or a chapter.
        if "." in match[2] and len(match[4]) == 2 and len(match[1] + match[3]) < 4:
            return None
        return _day(match[4], second, first) if day_first else _day(match[4], first, second)
    for pattern in _WORDED:
        if (match := pattern.fullmatch(text)) and (month := _NAMES.month(match["month"])):
            return _day(match["year"], month, int(match["day"]))
    return None


def _day(year: str, month: int, day: int) -> datetime | None:
    latest = date.today().year + _YEARS_AHEAD
    try:
        return datetime(
            int(year) if len(year) == 4 else latest - (latest - int(year)) % 100, month, day
        )
    except ValueError:
        return None
