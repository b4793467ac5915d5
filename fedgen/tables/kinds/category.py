"""Values from a list. A cell may also hold a set of them, such as `bus;ferry`."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api import types

from fedgen.tables.kinds.base import Kind, RawColumn, Style
from fedgen.text import output, tags
from fedgen.text.dtype_names import categorical

_TRUTHS = {"True": True, "False": False}


class Listed(Kind):
    """A model file lists its values, if it has any."""

    def written(self, values: pd.Series, style: Style) -> pd.Series:
        if style.form:  # Sets are text.
            return output.as_text_dtype(values, style.dtype)
        if found := categorical(style.dtype):
            return _as_categorical(values, style, output.dtype_named(found["of"]))
        texts = pd.Index(style.values, dtype=object)
        if style.dtype == "object" and set(texts) <= _TRUTHS.keys():
            return output.each(values, _TRUTHS.get)
        dtype = output.nullable(output.dtype_named(style.dtype), style.has_gaps)
        if (levels := _parsed(texts, dtype)) is None:
            return output.as_text_dtype(values, style.dtype)
        cells = levels.array.take(texts.get_indexer(values), allow_fill=True)
        return pd.Series(cells, name=values.name)


class Category(Listed):
    rank = 90
    is_category = True

    def recognises(self, column: RawColumn) -> bool:
        return True

    def form_of(self, column: RawColumn) -> str | None:
        return None if column.is_categorical and not column.declared else separator_in(column)


class SetOfTags(Kind):
    """Only a declaration has this kind. A table holds a category whose form is the separator."""

    @property
    def read_as(self) -> Kind:
        return CATEGORY

    def check_format(self, pattern: str) -> None:
        if len(pattern.strip()) != 1:
            raise ValueError("a set's format is the one character between its tags")


def separator_in(column: RawColumn) -> str | None:
    """Returns what stands between the tags, if the column's cells are sets."""
    if column.declared is SET:
        return column.format or tags.separator_of(column.texts, is_declared=True)
    return None if column.declared else tags.separator_of(column.texts, is_declared=False)


def _as_categorical(values: pd.Series, style: Style, dtype_of_levels: Any) -> pd.Series:
    texts = pd.Index(style.order or style.values, dtype=object)
    parsed = _parsed(texts, dtype_of_levels)
    levels = texts.astype(output.TEXT) if parsed is None or not parsed.is_unique else parsed
    dtype = pd.CategoricalDtype(levels, ordered=bool(style.order))
    cells = pd.Categorical.from_codes(texts.get_indexer(values), dtype=dtype)
    return pd.Series(cells, name=values.name)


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


CATEGORY = Category("category")
SET = SetOfTags("set")
