"""Gives decoded columns the pandas dtypes that the sites' tables had."""

import re
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from fedgen.tables.read.columns import CODED
from fedgen.tables.schema.columns import CategoryColumn, Column

_TRUTHS = {"True": True, "False": False}
# What Parquet makes of UTC+02:00. pandas cannot parse that name.
_FIXED_OFFSET = re.compile(r"datetime64\[(\w+), pytz\.FixedOffset\((-?\d+)\)\]")
# The largest float64 that an int64 holds.
_MAX_INTEGER = float(2**63 - 1024)


def typed(column: Column, cells: np.ndarray) -> pd.Series:
    """The dtype depends on the column alone, so every chunk of a sample has the same."""
    series = pd.Series(cells, dtype=cells.dtype, name=column.name)
    dtype = _parsed(column.dtype)
    has_missing = bool(column.counts[column.missing])
    if isinstance(column, CategoryColumn):
        series = _categories(column, series, dtype)
    elif column.kind == "integer" and max(-column.lows[0], column.highs[-1]) <= _MAX_INTEGER:
        series = series.astype("Int64" if has_missing else "int64")
    elif column.kind == "date":
        return _dates(series, dtype, column.lows[0], column.highs[-1])
    if dtype is None or isinstance(dtype, pd.CategoricalDtype) or dtype == np.dtype(object):
        return series
    if isinstance(dtype, np.dtype) and dtype.kind in "iub" and has_missing:
        # One site's column is complete and another's is not, so it needs the nullable twin.
        dtype = pd.array(np.empty(0, dtype)).dtype
    return series.astype(dtype) if _holds(dtype, column, series) else series


def _parsed(name: str | None) -> Any:
    if name in CODED.values():
        return pd.CategoricalDtype()
    if offset := _FIXED_OFFSET.fullmatch(name or ""):
        return pd.DatetimeTZDtype(offset[1], timezone(timedelta(minutes=int(offset[2]))))
    try:
        return None if name is None else pd.api.types.pandas_dtype(name)
    except (TypeError, NotImplementedError):
        return None


def _categories(column: CategoryColumn, series: pd.Series, dtype: Any) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype):
        series = series.astype(pd.CategoricalDtype(column.values))
        if column.dtype in CODED.values() and _are_numbers(column):
            codes = pd.to_numeric(series.cat.categories)
            codes = codes.astype(float) if column.dtype == CODED["f"] else codes
            return series.cat.rename_categories(codes) if codes.is_unique else series
        return series
    could_be_bool = pd.api.types.is_bool_dtype(dtype) or dtype == np.dtype(object)
    if dtype is not None and could_be_bool and set(column.values) <= _TRUTHS.keys():
        return series.map(_TRUTHS | {None: None}).astype(object)
    if pd.api.types.is_numeric_dtype(dtype) and _are_numbers(column):
        return pd.to_numeric(series, dtype_backend="numpy_nullable")
    return series


def _are_numbers(column: CategoryColumn) -> bool:
    values = pd.Series(column.values, dtype=object)
    return bool(pd.to_numeric(values, errors="coerce").notna().all())


def _holds(dtype: Any, column: Column, series: pd.Series) -> bool:
    """Another site's values may not fit the dtype that most rows had."""
    types = pd.api.types
    if isinstance(column, CategoryColumn):
        if types.is_bool_dtype(dtype):
            return set(column.values) <= _TRUTHS.keys()
        return types.is_string_dtype(dtype) or types.is_numeric_dtype(series)
    if column.kind == "integer" and types.is_integer_dtype(dtype):
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        return limits.min <= column.lows[0] and column.highs[-1] <= limits.max
    return types.is_float_dtype(dtype)


def _dates(series: pd.Series, dtype: Any, low: float, high: float) -> pd.Series:
    if isinstance(dtype, pd.DatetimeTZDtype):
        # The times are those on the wall, and some of them a change of clocks skips or repeats.
        in_summer = np.ones(len(series), dtype=bool)
        local = series.dt.tz_localize(dtype.tz, ambiguous=in_summer, nonexistent="shift_forward")
        return local.astype(dtype)
    fits_nanoseconds = max(-low, high) < pd.Timestamp.max.timestamp()
    if isinstance(dtype, np.dtype) and dtype.kind == "M" and fits_nanoseconds:
        return series.astype(dtype)
    return series
