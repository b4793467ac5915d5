"""Names for pandas dtypes, which say enough to give samples the same."""

import re
from datetime import timedelta, timezone

import pandas as pd
import pyarrow as pa

from fedgen.text.cells import as_text, from_values

# Where a file that `fit` wrote keeps the dtypes and levels of the DataFrame that it stands for.
ATTRIBUTE = "fedgen.dtypes"
_OBJECTS = ("date", "time", "timedelta", "decimal")
_CATEGORICAL = re.compile(r"(?P<ordered>ordered )?category(?:\[(?P<of>.*)\])?")
_ZONE = re.compile(r"datetime64\[\w+, (.*)\]|timestamp\[\w+, tz=(.*)\]\[pyarrow\]")
# What Arrow makes of UTC+02:00. pandas cannot parse that name.
_FIXED_OFFSET = re.compile(r"pytz\.FixedOffset\((-?\d+)\)")


def dtype_name(cells: pd.Series) -> str:
    """pandas' own, or one like `ordered category[int64]` or `object[date]` where that is vague."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        is_text = pd.api.types.is_string_dtype(dtype.categories.dtype)
        inner = "" if is_text else f"[{dtype.categories.dtype}]"
        return f"{'ordered ' * bool(dtype.ordered)}category{inner}"
    if dtype == "object" and (held := pd.api.types.infer_dtype(cells)) in _OBJECTS:
        return f"object[{held}]"
    if dtype == pd.ArrowDtype(pa.string()):
        return "utf8[pyarrow]"
    if dtype == pd.StringDtype("pyarrow"):
        return "string[pyarrow]"
    return with_plain_zone(str(dtype))


def category_levels(cells: pd.Series) -> list[str]:
    """Those of an ordered categorical, as text."""
    if cells.dtype != "category" or not cells.cat.ordered:
        return []
    return as_text(from_values(pd.Series(cells.cat.categories, name=cells.name))).dropna().tolist()


def with_plain_zone(name: str) -> str:
    return _FIXED_OFFSET.sub(lambda found: str(timezone(timedelta(minutes=int(found[1])))), name)


def categorical(name: str | None) -> re.Match[str] | None:
    """With the groups `ordered`, and `of` for the dtype of categories that are not text."""
    return _CATEGORICAL.fullmatch(name or "")


def is_ordered(name: str | None) -> bool:
    return (name or "").startswith("ordered category")


def zone_of(name: str | None) -> str | None:
    found = _ZONE.fullmatch(name or "")
    return found[1] or found[2] if found else None
