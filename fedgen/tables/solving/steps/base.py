"""What the solver asks of a rule that makes a column."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedgen.tables.solving.rows import DrawnRows
from fedgen.text.dates import DAY

_HOUR = 3600.0
_MAX_HOURS, _MAX_DAYS = 23, 366


class Step(ABC):
    @abstractmethod
    def apply(self, rows: DrawnRows) -> None:
        """Sets its column from the others, where the cell is not pinned."""

    @abstractmethod
    def adjust_inputs(self, rows: DrawnRows) -> None:
        """Where its column is pinned, moves the others to suit."""

    def deduce(self, rows: DrawnRows) -> None:  # noqa: B027
        """Sets and pins each cell that pinned ones leave no choice for."""


def nearest_moments(
    moments: np.ndarray, by_hours: bool, fits: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Each moment, moved by the fewest days or hours that make it fit. If none do, it stays.

    `fits` takes some moments, and their places in `moments`.
    """
    unit, reach = (_HOUR, _MAX_HOURS) if by_hours else (DAY, _MAX_DAYS)
    moved, places = moments.copy(), np.arange(len(moments))
    for shift in sorted(range(-reach, reach + 1), key=abs):
        if not len(places):
            break
        tried = moments[places] + shift * unit
        is_done = fits(tried, places)
        moved[places[is_done]], places = tried[is_done], places[~is_done]
    return moved
