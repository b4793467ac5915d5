"""Arithmetic on columns, such as `quantity * price`. It is parsed, and never run as code."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fedgen.text.dates import DAY

# By name, a column's cells as float64. Dates are in seconds since 1970.
Numbers = Callable[[str], np.ndarray]

_BARE_NAME = r"[^\W\d][\w.]*"
# A name in backticks, or a bare one that is neither a function nor the exponent of a number.
_NAME = re.compile(rf"`((?:[^`]|``)+)`|(?<![\w.])(?>({_BARE_NAME}))(?!\s*\()")


def _moments(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))


def _part(name: str) -> Callable[[np.ndarray], np.ndarray]:
    if name == "week":
        return lambda seconds: _moments(seconds).isocalendar().week.to_numpy(float, na_value=np.nan)
    attribute = "day_of_week" if name == "weekday" else name
    return lambda seconds: getattr(_moments(seconds), attribute).to_numpy(float)


def _completed_years(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    first, last = _moments(start), _moments(end)
    is_before_birthday = last.month * 32 + last.day < first.month * 32 + first.day
    return (last.year - first.year).to_numpy(float) - is_before_birthday


def _band(numbers: np.ndarray, *cuts: np.ndarray) -> np.ndarray:
    """How many of the cuts each number reaches."""
    return np.where(np.isnan(numbers), np.nan, sum(numbers >= cut for cut in cuts))


DATE_PARTS = ("year", "quarter", "month", "week", "day", "day_of_year", "weekday", "hour")
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **{name: _part(name) for name in DATE_PARTS},
    "date": lambda seconds: np.floor(seconds / DAY) * DAY,
    "days": lambda seconds: seconds / DAY,
    "hours": lambda seconds: seconds / 3600,
    "minutes": lambda seconds: seconds / 60,
    "age": _completed_years,
    "floor": lambda numbers: np.floor(numbers + 1e-9),
    "band": _band,
    "or_zero": np.nan_to_num,
    "empty": lambda numbers: np.isnan(numbers).astype(float),
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}


def quoted(name: str) -> str:
    """A column's name as an expression."""
    return name if re.fullmatch(_BARE_NAME, name) else f"`{name.replace('`', '``')}`"


def with_names(text: str, rename: Callable[[str], str]) -> str:
    """Puts `rename(name)` in the place of each column's name."""
    return _NAME.sub(lambda match: rename(_unquoted(match)), text)


@lru_cache(4096)
def columns_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_unquoted, _NAME.finditer(text))))


def _unquoted(match: re.Match[str]) -> str:
    return match[2] or match[1].replace("``", "`")


def evaluate(text: str, numbers: Numbers) -> np.ndarray:
    """NaN where a cell is empty or the result is infinite. Bad text raises a `ValueError`."""
    with np.errstate(all="ignore"):
        result = _value(_parsed(text), [numbers(name) for name in columns_in(text)])
    return np.where(np.isfinite(result), result, np.nan)


@lru_cache(4096)
def _parsed(text: str) -> ast.expr:
    numbered = with_names(text, lambda name: f"_{columns_in(text).index(name)}")
    try:
        return ast.parse(numbered.strip(), mode="eval").body
    except SyntaxError:
        raise ValueError("a name with spaces or signs goes in backticks") from None


def _value(node: ast.expr, columns: list[np.ndarray]) -> Any:
    match node:
        case ast.Name(id=name):
            return columns[int(name[1:])]
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand, columns)
        case ast.BinOp() if operator := _OPERATORS.get(type(node.op)):
            return operator(_value(node.left, columns), _value(node.right, columns))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            if len(node.args) == {"age": 2, "band": max(2, len(node.args))}.get(name, 1):
                arguments = (np.atleast_1d(_value(one, columns)) for one in node.args)
                return _FUNCTIONS[name](*arguments)
    raise ValueError(f"it may hold columns, numbers, + - * / and {', '.join(_FUNCTIONS)}")
