"""Whole numbers."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from fedgen.tables.kinds.base import Kind, OrderedKind, RawColumn, Style
from fedgen.tables.kinds.number import NUMBER, Number, lies_on
from fedgen.text import output


class Integer(Number):
    plural = "whole numbers"
    rank = 60
    is_whole = True
    steps = OrderedKind.steps
    finest_step = 1.0
    # Zero lies on every step, so it has a vote of its own.
    voted_steps = (0, 10_000, 1000, 100, 10, 1)
    needs_vote = False

    @property
    def widest(self) -> Kind:
        return NUMBER

    def recognises(self, column: RawColumn) -> bool:
        return False  # Only the values tell, so `Number.refined` does.

    def _voted_step(self, number: float) -> float | None:
        if not number:
            return 0
        return next((step for step in self.voted_steps[1:] if lies_on(number, step)), None)

    def _in_dtype(self, values: pd.Series, dtype: Any, style: Style) -> pd.Series:
        if max(-style.low, style.high) <= output.MAX_INTEGER:
            values = values.astype(output.nullable(np.dtype("int64"), style.has_gaps))
        if not types.is_integer_dtype(dtype):
            return super()._in_dtype(values, dtype, style)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        fits = limits.min <= style.low and style.high <= limits.max
        return values.astype(dtype) if fits else values


INTEGER = Integer("integer")
