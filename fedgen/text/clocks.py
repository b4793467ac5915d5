"""Times of day and durations: `08:30`, `8:30 PM`, `1:23:45`, `2 days 03:00:00`, `PT1H30M`.

A column's form is one of `H:MM`, `H:MM:SS` and `M:SS`. Its first letter is doubled if the cells
are padded with a zero, and ` AM` follows if they count twelve hours. Timetables also write
a time as the number 830, which is the form `HMM`.
"""

import re
from datetime import timedelta

import numpy as np
import pandas as pd

_CLOCK = re.compile(
    r"(?P<sign>-?)(?P<first>\d{1,5}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?P<fraction>\.\d+)? ?(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)
_WORDED = re.compile(
    r"-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)?|-?P(?=.*\d[DHMS])(\d+D)?(T(\d+H)?(\d+M)?([\d.]+S)?)?"
    r"|(?=\d+ ?[a-z]+ ?\d)(\d+ ?d ?)?(\d+ ?h ?)?(\d+ ?m(in)? ?)?(\d+ ?s)?"
)
# The form of durations in words, which come back as timedeltas.
IN_WORDS = "words"
DIGIT_FORMS = ("HMM", "HHMM")


def read_time(text: str) -> timedelta | None:
    """Since midnight."""
    clock = _CLOCK.fullmatch(text)
    if not clock or clock["sign"] or (clock["fraction"] and not clock["third"]):
        return None
    hour = int(clock["first"])
    if hour > (12 if clock["half"] else 23):
        return None
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    seconds = float((clock["third"] or "0") + (clock["fraction"] or ""))
    return timedelta(hours=hour, minutes=int(clock["second"]), seconds=seconds)


def read_duration(text: str) -> timedelta | None:
    """Two parts, as in 45:30, are minutes and seconds."""
    if (clock := _CLOCK.fullmatch(text)) and not clock["half"]:
        seconds = 0
        for part in filter(None, clock.group("first", "second", "third")):
            seconds = 60 * seconds + int(part)
        length = timedelta(seconds=seconds + float(clock["fraction"] or 0))
        return -length if clock["sign"] else length
    try:
        return pd.Timedelta(text).to_pytimedelta() if _WORDED.fullmatch(text) else None
    except (ValueError, OverflowError):
        return None


def read_digits(text: str) -> timedelta | None:
    """From 0 to 2400."""
    if not re.fullmatch(r"[0-9]{1,4}", digits := text.removesuffix(".0")):
        return None
    hours, minutes = divmod(int(digits), 100)
    return timedelta(hours=hours, minutes=minutes) if minutes < 60 and int(digits) <= 2400 else None


def digit_form(texts: list[str]) -> str | None:
    if not texts or any(read_digits(text) is None for text in texts):
        return None
    return DIGIT_FORMS[any(len(text) == 4 and text.startswith("0") for text in texts)]


def clock_series(values: list[timedelta | None]) -> pd.Series:
    return pd.Series(np.array(values, dtype="timedelta64[us]"))


def form_of(texts: list[str], short: str) -> str:
    """`short` is the form of cells with two parts."""
    clocks = [clock for text in texts if (clock := _CLOCK.fullmatch(text))]
    if not clocks or any(map(_WORDED.fullmatch, texts)):
        return IN_WORDS
    form = "H:MM:SS" if any(clock["third"] for clock in clocks) else short
    is_padded = all(len(clock["first"]) > 1 for clock in clocks)
    return form[0] * is_padded + form + " AM" * any(clock["half"] for clock in clocks)


def written(length: timedelta, form: str, decimals: int) -> str:
    """A time or a duration in its column's form, with this many decimals of a second."""
    minutes, seconds = divmod(round(abs(length).total_seconds(), decimals), 60)
    hours, half = int(minutes // 60), ""
    if form in DIGIT_FORMS:
        return f"{100 * hours + minutes % 60:0{4 if form == 'HHMM' else 1}.0f}"
    if form.endswith(" AM"):
        hours, half = (hours - 1) % 12 + 1, " AM" if hours % 24 < 12 else " PM"
    width = form.index(":")
    text = f"{hours:0{width}}:{minutes % 60:02.0f}" if "H" in form else f"{minutes:0{width}.0f}"
    if "SS" in form:
        text += f":{seconds:0{3 + decimals if decimals else 2}.{decimals}f}"
    return "-" * (length < timedelta(0)) + text + half
