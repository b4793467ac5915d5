"""Gives sampled values the pandas dtypes that the sites' tables had."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from fedgen.text.dtype_names import with_plain_zone

ARROW_DECIMAL = re.compile(r"decimal128\((\d+), (\d+)\)\[pyarrow\]")
# What this pandas gives to text: object, or from version 3 on `str`.
TEXT = pd.Series([""]).dtype
# The largest float64 that an int64 holds.
MAX_INTEGER = float(2**63 - 1024)


def dtype_named(name: str | None) -> Any:
    if name == "str":  # To pandas 2 that is NumPy's text, in which a gap becomes "None".
        return TEXT
    if decimal := ARROW_DECIMAL.fullmatch(name or ""):
        return pd.ArrowDtype(pa.decimal128(int(decimal[1]), int(decimal[2])))
    try:
        return None if name is None else types.pandas_dtype(with_plain_zone(name))
    except (TypeError, ValueError, NotImplementedError):
        return None


def each(series: pd.Series, convert: Callable[[Any], Any]) -> pd.Series:
    codes, distinct = pd.factorize(series)
    converted = np.array([*map(convert, distinct), None], dtype=object)
    return pd.Series(converted[codes], name=series.name, dtype=object)


def as_text_dtype(texts: pd.Series, dtype_name: str | None) -> pd.Series:
    dtype = dtype_named(dtype_name)
    return texts.astype(dtype) if dtype is not None and types.is_string_dtype(dtype) else texts


def nullable(dtype: Any, has_gaps: bool) -> Any:
    """One site's column may be complete where another's is not."""
    if isinstance(dtype, np.dtype) and dtype.kind in "iub" and has_gaps:
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def as_digits_dtype(
    digits: pd.Series, dtype_name: str | None, *, has_gaps: bool, is_padded: bool
) -> pd.Series:
    """Text stays text where a number would lose a first zero, as 01022024 would."""
    if not types.is_numeric_dtype(dtype := dtype_named(dtype_name)):
        if is_padded:
            return as_text_dtype(digits, dtype_name)
        dtype = np.dtype("int64")
    return digits.astype("float64").astype(nullable(dtype, has_gaps))


def as_times(seconds: np.ndarray, step: float, dtype: str) -> np.ndarray:
    """`dtype` is `datetime64` or `timedelta64`."""
    # Whole seconds apart from the rest, since microseconds since 1970 can overflow 53 bits.
    whole = np.floor(seconds)
    rest = ((seconds - whole).round(3 if step else 6) * 1e6).round()
    return whole.astype(f"{dtype}[s]") + rest.astype("timedelta64[us]")


def localized(moments: pd.Series, zone: str) -> pd.Series:
    """The times are those on the wall, and some of them a change of clocks skips or repeats."""
    in_summer = np.ones(len(moments), dtype=bool)
    return moments.dt.tz_localize(zone, ambiguous=in_summer, nonexistent="shift_forward")
