"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `$12`, `15%`, `(3.5)`."""

import math
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from fedgen.text.cells import exact_numbers, means_missing

IntOrFloat = int | float

# These may also be part of a label: CAD 101 is a course.
CURRENCY_CODES = ("CAD", "AUD", "NZD", "JPY", "CNY", "INR", "SEK", "NOK", "DKK", "kr")
_MONEY = "|".join([r"[$€£¥₹]|R\$|US\$|USD|EUR|GBP|CHF", *CURRENCY_CODES])
_MEASURE = r"(?<![A-Za-z])(?:%|°[CF]|mmHg|bpm|(?:mg|g|mmol)/d?[lL]|[mk]?g|[mck]m|m[lL]|lbs?|min)"
_UNIT = f"{_MONEY}|{_MEASURE}"
_WITH_SIGN_OR_UNIT = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>{_MONEY})? ?(?P<inner>[-(]?)(?P<digits>[\d.,][\d.,' ]*?)"
    rf"(?P<exponent>[eE][-+]?\d+)?(?P<close>\))? ?(?P<after>{_UNIT})?(?P<end>[-)]?)",
    re.ASCII,
)
_SAME_UNIT = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "lbs": "lb"}
# How a spreadsheet's accounting format shows 0.
_NO_MONEY = re.compile(rf"({_MONEY}) *-|- *({_MONEY})")
_PLAIN_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_LONGEST = 100
_HAS_DIGIT = re.compile(r"\d")
# V57, E849.1, K-12, 3B or 0001F.
LETTERED_CODE = re.compile(r"[A-Z]{1,3}-?\d[\dA-Z.]*|\d+[A-Z]")
NUMBER_OR_CODE = rf"(?:\d+(?:\.\d+)?|{LETTERED_CODE.pattern})"
# A value past what a laboratory measures or a register tells: <0.01, > 89, 90+, <LOD, ND.
_CENSORED = re.compile(
    r"(?:[<>]=?|[≤≥]) ?(?:(.*\d.*)|(?i:[a-z]?lo[dq]|[a-z]?dl))|(\d+)\+"
    r"|(?i:n\.?d\.?|bdl|blo?q|not detected|undetect(?:able|ed)|neg(?:ative)?|trace|tntc)"
)
_CODE = re.compile(r"0\d+|0\d{1,3}\.\d+|\d{20,}")


def _reader(point: str, group: str) -> Callable[[str], IntOrFloat | None]:
    plain = re.compile(rf"[-+]?\d+(\{point}\d+)?", re.ASCII)
    # Groups of two are India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    digits = re.compile(rf"({grouped}|\d*)(?:\{point}(\d*))?")

    def read(text: str) -> IntOrFloat | None:
        if len(text) > _LONGEST:
            return None
        if simple := plain.fullmatch(text):
            return _finite(text.replace(point, "."), whole=not simple[1])
        if _NO_MONEY.fullmatch(text):
            return 0
        whole_text = _WITH_SIGN_OR_UNIT.fullmatch(
            unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)
        )
        parts = whole_text and digits.fullmatch(whole_text["digits"])
        if not whole_text or not parts or not (parts[1] or parts[2]):
            return None
        signs = "".join(whole_text[name] or "" for name in ("sign", "inner", "close", "end"))
        if signs not in ("", "+", "-", "()"):
            return None
        number = ("" if signs in ("", "+") else "-") + re.sub(r"\D", "", parts[1])
        decimals = (f".{parts[2]}" if parts[2] else "") + (whole_text["exponent"] or "")
        return _finite(number + decimals, whole=not decimals)

    return read


# The two ways to read a number, by the `format` that chooses one.
READERS = {"decimal-point": _reader(".", ","), "decimal-comma": _reader(",", ".")}


def plain_numbers(texts: list[str]) -> pd.Series | None:
    """All at once, for the usual column: bare digits and one mark that can only be decimal."""
    column = pd.Series(texts, dtype="string[pyarrow]")
    for mark in ".,":
        is_plain = column.str.fullmatch(rf"-?[0-9]{{1,15}}([{mark}][0-9]+)?").to_numpy(bool)
        if not all(means_missing(texts[index]) for index in np.flatnonzero(~is_plain)):
            continue
        marked = column[is_plain & column.str.contains(mark, regex=False)]
        if len(marked) and marked.str.fullmatch(r"-?[1-9][0-9]{0,2}.[0-9]{3}").all():
            return None
        floats = column.where(is_plain).str.replace(",", ".").astype("float64[pyarrow]")
        return pd.Series(floats.to_numpy("float64", na_value=np.nan))
    return None


def is_number(text: str) -> bool:
    return (text.isascii() and text.isdecimal() and len(text) < 40) or any(
        read(text) is not None for read in READERS.values()
    )


def limit_of(text: str) -> str | None:
    """The number in a censored value, or "" if it names none. None for any other text."""
    found = _CENSORED.fullmatch(text[:_LONGEST])
    limit = found and (found[1] or found[2] or "")
    return limit if not limit or is_number(limit) else None


def is_code(text: str) -> bool:
    """Digits that would not survive as a number, such as `00501` or `008.45`."""
    return _CODE.fullmatch(text) is not None


def units(texts: list[str]) -> set[str]:
    found = set(re.findall(_UNIT, "\n".join(filter(_HAS_DIGIT.search, texts))))
    return {_SAME_UNIT.get(unit, unit.replace("L", "l")) for unit in found}


def number_series(values: list[IntOrFloat | None]) -> pd.Series:
    if all(value is None or (isinstance(value, int) and abs(value) < 2**63) for value in values):
        return exact_numbers(pd.Series(values, dtype="Int64"))
    return pd.Series(values, dtype="float64")


def _finite(text: str, *, whole: bool) -> IntOrFloat | None:
    if not math.isfinite(number := float(text)):
        return None
    return int(text) if whole and len(text) < 40 else number


def as_numbers(cells: pd.Series) -> np.ndarray:
    """float64 with NaN for what is missing or infinite. Times are in seconds, dates since 1970."""
    if cells.dtype.kind == "m":
        return cells.to_numpy("timedelta64[us]") / np.timedelta64(1, "s")
    if pd.api.types.is_datetime64_any_dtype(cells):
        moments = cells.dt.tz_localize(None).to_numpy("datetime64[us]")
        seconds = moments.astype("datetime64[s]")
        rest = (moments - seconds) / np.timedelta64(1, "s")
        return seconds.astype(np.int64) + rest
    numbers = cells.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)
