"""What `data.columns` says about a column's values. It is public, and costs no row anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from fedgen.protocol.federation import Federation
from fedgen.tables.read import ColumnSpec, column_key, column_specs
from fedgen.tables.read.files import site_label
from fedgen.text.rounding import on_grid

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Declared:
    values: tuple[str, ...] | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, spec: ColumnSpec | None) -> Self:
        return cls() if spec is None else cls(spec.values, _number(spec.min), _number(spec.max))

    def allows(self, value: float) -> bool:
        return self._clipped(value) == value

    def bounds_around(self, values: Sequence[float], step: float) -> tuple[float, float] | None:
        """The declared bounds, moved inward onto the grid, or else the ends of `values`."""
        if not values and (self.low is None or self.high is None):
            return None
        low = self._clipped(min(values)) if self.low is None else self.low
        high = self._clipped(max(values)) if self.high is None else self.high
        if step:
            inner = np.array([np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)]) * step
            low, high = sorted(on_grid(inner, step).tolist())
        return low, high

    def _clipped(self, value: float) -> float:
        value = value if self.low is None else max(value, self.low)
        return value if self.high is None else min(value, self.high)


def declared_specs(federation: Federation) -> dict[str, ColumnSpec]:
    """`data.columns` by `column_key`, and `data.site_column`, whose values are public too."""
    data = federation.settings.data
    specs = column_specs(data.columns)
    if data.site_column is not None:
        sites = tuple(site_label(client.name) for client in federation.clients)
        specs[column_key(data.site_column)] = ColumnSpec(values=sites)
    return specs


def is_fully_declared(spec: ColumnSpec | None) -> bool:
    """Whether `data.columns` says all that the schema needs, so that no budget is spent on it."""
    if spec is None or spec.kind is None:
        return False
    return spec.kind.is_identifier or spec.values is not None or None not in (spec.min, spec.max)


def _number(bound: float | datetime | None) -> float | None:
    return (bound - _EPOCH).total_seconds() if isinstance(bound, datetime) else bound
