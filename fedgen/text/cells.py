"""A column before it is parsed: typed, if its source was, or else text with each value held once.

Text is a categorical Series, so the work of parsing grows with the distinct values alone.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from fedgen.errors import FedgenError
from fedgen.text.headers import tidy

# These stand for a missing number or date. In a column of categories they are values.
_NO_VALUE = re.compile(
    r"n\.?/?a\.?|nan|nat|null|none|nil|missing|unknown|<na>|\\n|[+-]?inf(inity)?"
    r"|[-?.\u2013\u2014]+|#(n/a|nv|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
# Stands in each filled cell of an identifier. Read as a number or a date, it is missing.
WITHHELD = "?-?-?"
# How text is kept from becoming a formula or a number in a spreadsheet.
_AS_TEXT = re.compile(r'="(.*)"', re.DOTALL)
_FORMULA_GUARD = re.compile(r"""(?:^|(?<=[;\t\n]))'(?=[ "]*[=+@-])""")
# Past it, a float64 skips integers.
LARGEST_EXACT = 2**53
# How a flag says yes, in lower case.
YES_TEXTS = frozenset({"1", "true", "t", "yes", "y"})


def is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def means_missing(text: str) -> bool:
    return _NO_VALUE.fullmatch(text) is not None


def is_sheet_error(text: str) -> bool:
    """Such as #REF!, which is no value of any kind."""
    return text.startswith("#") and means_missing(text)


def from_values(values: pd.Series) -> pd.Series:
    """A column of a DataFrame or a sheet."""
    values = values.reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype | pd.SparseDtype) or values.dtype == object:
        values = values.astype(object)
        if types.infer_dtype(values) in ("floating", "mixed-integer-float"):
            values = values.astype("float64")
    if types.is_datetime64_any_dtype(values):
        moments = pd.DatetimeIndex(values.astype(object) if _is_arrow(values) else values)
        return pd.Series(moments.tz_localize(None).as_unit("us"))
    if values.dtype.kind == "m":
        return pd.Series(pd.TimedeltaIndex(values.to_numpy("timedelta64[us]")))
    if types.is_float_dtype(values):
        floats = values.to_numpy(f"float{8 * _item_size(values)}", na_value=np.nan)
        # Through text, so that a float32 0.1 does not become 0.10000000149.
        floats = floats if floats.dtype == np.float64 else floats.astype(str).astype(np.float64)
        return pd.Series(np.where(np.isfinite(floats), floats, np.nan))
    if types.is_integer_dtype(values) and not (values.count() and int(values.max()) >= 2**63):
        return exact_numbers(values.astype("Int64"))
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise FedgenError(
            f"Column {values.name!r} holds lists or other nested values. Flatten it, "
            "or give it `kind: drop` in data.columns."
        ) from None
    return text_cells(codes, [spelled(value) for value in distinct])


def text_cells(codes: np.ndarray, texts: Sequence[str]) -> pd.Series:
    """Row `i` holds `texts[codes[i]]`. The code -1 and blank text are missing."""
    cleaned = np.array([*(unescaped(tidy(text)) or None for text in texts), None], dtype=object)
    merged, distinct = pd.factorize(cleaned)
    return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(distinct, dtype=object)))


def as_text(cells: pd.Series) -> pd.Series:
    if is_text(cells):
        return cells.cat.remove_unused_categories()
    codes, distinct = pd.factorize(cells)
    return text_cells(codes, [spelled(value) for value in distinct])


def by_row(cells: pd.Series, parsed: pd.Series) -> pd.Series:
    """Expand `parsed`, which has a value for each distinct text, to a value for each row."""
    return cells_at(parsed, cells.cat.codes.to_numpy(np.intp))


def cells_at(cells: pd.Series, rows: np.ndarray) -> pd.Series:
    """Empty where the row is -1. Text stays objects and None, which pandas 3 would convert."""
    if cells.dtype == object:
        return pd.Series(np.append(cells.to_numpy(), np.full(1, None))[rows], dtype=object)
    return pd.Series(cells.array.take(rows, allow_fill=True))


def frame_of(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Arrays of text stay objects and None, as in `cells_at`."""
    kept = {
        name: pd.Series(cells, dtype=object, copy=False) if cells.dtype == object else cells
        for name, cells in columns.items()
    }
    return pd.DataFrame(kept, copy=False)


def exact_numbers(integers: pd.Series) -> pd.Series:
    """Int64 as float64, unless that would lose digits."""
    present = integers.dropna()
    if ((present > LARGEST_EXACT) | (present < -LARGEST_EXACT)).any():
        return integers
    return pd.Series(integers.to_numpy("float64", na_value=np.nan))


def spelled(value: object) -> str:
    """A typed value as a clean CSV file has it."""
    if isinstance(value, float | np.floating):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 1e18 else str(value)
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() and not value.tzinfo else value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else str(value)


def unescaped(text: str) -> str:
    if text.startswith("=") and (match := _AS_TEXT.fullmatch(text)):
        return match[1]
    return _FORMULA_GUARD.sub("", text) if "'" in text else text


def _is_arrow(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.ArrowDtype)


def _item_size(values: pd.Series) -> int:
    return getattr(values.dtype, "numpy_dtype", values.dtype).itemsize
