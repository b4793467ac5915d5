"""Gives decoded columns the pandas dtypes, or the written form, that the sites' tables had."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fedgen.tables.read import clocks, dates
from fedgen.tables.read.columns import CLOCKS, NUMERIC
from fedgen.tables.read.dtype_names import categorical, with_plain_zone, zone_of
from fedgen.tables.schema.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.schema.rounding import decimals_of, written_out

_TRUTHS = {"True": True, "False": False}
_ARROW_DECIMAL = re.compile(r"decimal128\((\d+), (\d+)\)\[pyarrow\]")
# The largest float64 that an int64 holds.
MAX_INTEGER = float(2**63 - 1024)
_MAX_DECIMALS_OF_SECOND = 6

types = pd.api.types


def typed(column: Column, cells: Any) -> pd.Series:
    """The dtype depends on the column alone, so every chunk of a sample has the same."""
    series = pd.Series(cells, dtype=cells.dtype, name=column.name)
    if isinstance(column, CategoryColumn) and not column.form:
        return _categories(column, series)
    # Sets are text, and so are numbers and dates if they carry marks, such as <0.01.
    if not isinstance(column, NumberColumn) or series.dtype == object:
        return _text(column, series)
    if column.kind in NUMERIC:
        return _numbers(column, series)
    return _clocks(column, series) if column.kind in CLOCKS else _dates(column, series)


def _dtype(name: str | None) -> Any:
    if decimal := _ARROW_DECIMAL.fullmatch(name or ""):
        return pd.ArrowDtype(pa.decimal128(int(decimal[1]), int(decimal[2])))
    try:
        return None if name is None else types.pandas_dtype(with_plain_zone(name))
    except (TypeError, ValueError, NotImplementedError):
        return None


def _each(series: pd.Series, convert: Callable[[Any], Any]) -> pd.Series:
    codes, distinct = pd.factorize(series)
    converted = np.array([*map(convert, distinct), None], dtype=object)
    return pd.Series(converted[codes], name=series.name, dtype=object)


def _text(column: Column, series: pd.Series) -> pd.Series:
    dtype = _dtype(column.dtype)
    return series.astype(dtype) if dtype is not None and types.is_string_dtype(dtype) else series


def _nullable(dtype: Any, column: Column) -> Any:
    """One site's column may be complete where another's is not."""
    if isinstance(dtype, np.dtype) and dtype.kind in "iub" and column.counts[column.missing]:
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def _categories(column: CategoryColumn, series: pd.Series) -> pd.Series:
    if found := categorical(column.dtype):
        texts = pd.Index(column.order or column.values, dtype=object)
        values = _parsed(texts, _dtype(found["of"]))
        levels = texts if values is None or not values.is_unique else values
        dtype = pd.CategoricalDtype(levels, ordered=bool(column.order))
        return pd.Series(
            pd.Categorical.from_codes(texts.get_indexer(series), dtype=dtype), name=column.name
        )
    dtype, texts = _nullable(_dtype(column.dtype), column), pd.Index(column.values, dtype=object)
    if column.dtype == "object" and set(texts) <= _TRUTHS.keys():
        return _each(series, _TRUTHS.get)
    if (values := _parsed(texts, dtype)) is None:
        return _text(column, series)
    cells = values.array.take(texts.get_indexer(series), allow_fill=True)
    return pd.Series(cells, name=column.name)


def _parsed(texts: pd.Index, dtype: Any) -> pd.Index | None:
    """None for text, and where another site's values do not fit the dtype that most rows had."""
    if dtype is None or types.is_string_dtype(dtype):
        return None
    try:
        if isinstance(dtype, pd.IntervalDtype):
            ends = zip(*(text[1:-1].split(", ") for text in texts), strict=True)
            left, right = (pd.Index(end).astype(dtype.subtype) for end in ends)
            return pd.IntervalIndex.from_arrays(left, right, dtype.closed)
        if types.is_bool_dtype(dtype):
            return pd.Index([_TRUTHS[text] for text in texts], dtype=dtype)
        if not types.is_numeric_dtype(dtype):
            return texts.astype(dtype)
        numbers = pd.to_numeric(texts)
        fits = types.is_float_dtype(dtype) or (numbers.astype(dtype) == numbers).all()
        return numbers.astype(dtype) if fits else numbers
    except (KeyError, TypeError, ValueError, pa.ArrowException):
        return None


def _numbers(column: NumberColumn, series: pd.Series) -> pd.Series:
    dtype, low, high = _nullable(_dtype(column.dtype), column), column.lows[0], column.highs[-1]
    if column.dtype == "object[decimal]" or _ARROW_DECIMAL.fullmatch(column.dtype or ""):
        exact = _each(series, lambda number: Decimal(written_out(number, column.step)))
        return exact if dtype is None else exact.astype(dtype)
    if column.kind == "integer" and max(-low, high) <= MAX_INTEGER:
        series = series.astype(_nullable(np.dtype("int64"), column))
    if column.kind == "integer" and types.is_integer_dtype(dtype):
        limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        return series.astype(dtype) if limits.min <= low and high <= limits.max else series
    return series.astype(dtype) if types.is_float_dtype(dtype) else series


def _clocks(column: NumberColumn, series: pd.Series) -> pd.Series:
    name, dtype = column.dtype or "", _dtype(column.dtype)
    if name == "object[time]" or name.startswith(("time32", "time64")):
        times = _each(series, lambda length: (pd.Timestamp(0) + length).time())
        return times if dtype is None else times.astype(dtype)
    if name == "object[timedelta]":
        return _each(series, pd.Timedelta.to_pytimedelta)
    if dtype is not None and dtype.kind == "m":
        return series.astype(dtype)
    form = column.form or ("HH:MM" if column.kind == "time" else "H:MM:SS")
    if form == clocks.IN_WORDS:
        return series
    if form in clocks.DIGIT_FORMS:
        digits = _each(series, lambda length: clocks.written(length, form, 0))
        return _as_number(column, digits, is_padded=form == "HHMM")
    if "SS" not in form and (column.step % 60 or not column.step):
        form = form.replace(":MM", ":MM:SS")
    decimals = decimals_of(column.step) if column.step else _MAX_DECIMALS_OF_SECOND
    return _text(column, _each(series, lambda length: clocks.written(length, form, decimals)))


def _dates(column: NumberColumn, series: pd.Series) -> pd.Series:
    dtype = _dtype(column.dtype)
    if form := column.form:
        digits = _each(series, lambda moment: dates.as_digits(moment, form))
        return _as_number(column, digits, is_padded=form.startswith(("%d", "%m", "%y")))
    if column.dtype == "object[date]":
        return _each(series, pd.Timestamp.date)
    if dtype is None or dtype.kind != "M":
        return series
    if zone := zone_of(with_plain_zone(column.dtype or "")):
        series = localized(series, zone)
    is_far = max(-column.lows[0], column.highs[-1]) >= pd.Timestamp.max.timestamp()
    return series if is_far and "[ns" in str(dtype) else series.astype(dtype)


def _as_number(column: NumberColumn, digits: pd.Series, is_padded: bool) -> pd.Series:
    """Text stays text where a number would lose a first zero, as 01022024 would."""
    if not types.is_numeric_dtype(dtype := _dtype(column.dtype)):
        if is_padded:
            return _text(column, digits)
        dtype = np.dtype("int64")
    return digits.astype("float64").astype(_nullable(dtype, column))


def localized(moments: pd.Series, zone: str) -> pd.Series:
    """The times are those on the wall, and some of them a change of clocks skips or repeats."""
    in_summer = np.ones(len(moments), dtype=bool)
    return moments.dt.tz_localize(zone, ambiguous=in_summer, nonexistent="shift_forward")
