"""Moves a column between the columns that must lie below it and those that must lie above."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, reduce

import numpy as np

from fedgen.tables.rules.kinds import Order
from fedgen.tables.rules.terms import Term
from fedgen.tables.solving.rows import DrawnRows
from fedgen.text.dates import DAY
from fedgen.text.rounding import on_grid

_UP, _DOWN = 1, -1


class Orders:
    def __init__(self, orders: Sequence[Order], skip_codes: Collection[str]) -> None:
        self._orders = {order: str(order) in skip_codes for order in orders}
        self._neighbours: dict[tuple[str, int], list[tuple[Order, str]]] = defaultdict(list)
        for order in orders:
            self._neighbours[order.low, _UP].append((order, order.high))
            self._neighbours[order.high, _DOWN].append((order, order.low))
        self.columns = {name for order in orders for name in order.columns}

    def clamp(self, rows: DrawnRows, name: str, settled: Collection[str]) -> None:
        """A cell that is on the wrong side of a bound goes to a place near it on the right side.

        The bounds are cells that are pinned or `settled`, also by way of a chain of orders.
        """
        low, high = (self._bound(rows, name, side, settled) for side in (_DOWN, _UP))
        cells, (least, most) = rows[name], rows.extent(name)
        is_low, is_high = cells < low, cells > high
        if not (is_moved := (is_low | is_high) & ~rows.is_pinned(Term(name))).any():
            return
        bound = np.where(is_low, low, high)
        room = np.where(is_low, np.fmin(high, most) - low, high - np.fmax(low, least)).clip(min=0)
        distance = rows.uniforms(f"order of {name}") * np.minimum(abs(cells - bound), room)
        step = rows.number_column(name).step
        distance = np.floor(distance / step) * step if step else distance
        rows.put(name, is_moved, on_grid(bound + np.where(is_low, distance, -distance), step))

    def rules_out(self, rows: DrawnRows, name: str) -> np.ndarray:
        """The rows in which the column's cell is on the wrong side of a pinned one."""
        low, high = (self._bound(rows, name, side, ()) for side in (_DOWN, _UP))
        return (rows[name] < low) | (rows[name] > high)

    def broken(self, rows: DrawnRows) -> np.ndarray:
        is_broken = rows.none
        for order, skips_codes in self._orders.items():
            low, high = (rows.measured(name, skips_codes) for name in order.columns)
            is_broken = is_broken | order.is_broken(low, high)
        return is_broken

    def _bound(
        self, rows: DrawnRows, start: str, side: int, settled: Collection[str]
    ) -> np.ndarray:
        """The furthest value that the column may take on this side. NaN where there is no end."""

        @cache
        def bound(name: str) -> np.ndarray | None:
            found = []
            for order, other in self._neighbours[name, side]:
                beyond = None if other in settled else bound(other)
                if beyond is None and other not in settled and Term(other) not in rows.pins:
                    continue
                ours, theirs = (rows.measured(one, self._orders[order]) for one in (name, other))
                is_firm = rows.is_pinned(Term(other)) | (other in settled)
                ends = np.where(is_firm, theirs, np.nan if beyond is None else beyond)
                ends = np.where(np.isnan(ours + theirs), np.nan, ends)
                step, is_strict = rows.number_column(name).step, order.is_strict
                if order.by_day:  # From the day's midnight, up to but not onto the next.
                    ends, is_strict = ends - ends % DAY + DAY * (side == _UP), side == _UP
                found.append(side * _at_most(side * ends, step, is_strict))
            return reduce(np.fmin if side == _UP else np.fmax, found) if found else None

        found = bound(start)
        return np.full(len(rows.none), np.nan) if found is None else found


def _at_most(ends: np.ndarray, step: float, is_strict: bool) -> np.ndarray:
    """The highest point of the grid that does not pass each end."""
    nearest = on_grid(ends, step)
    is_past = nearest >= ends if is_strict else nearest > ends
    # Off any grid, the step must outlast a date's rounding to microseconds.
    lower = on_grid(nearest - step, step) if step else nearest - 1e-9 - abs(nearest) * 1e-12
    return np.where(is_past, lower, nearest)
