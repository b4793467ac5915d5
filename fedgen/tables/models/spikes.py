"""Which values of a number are events of their own, such as no income or a week of 40 hours."""

import numpy as np

from fedgen.tables.columns import NumberColumn

# A spike has more than one in this many rows.
MAX_SPIKES = 24
_TIMES_NEIGHBOUR = 3


def is_frequent_value(column: NumberColumn, one_in: int = MAX_SPIKES) -> np.ndarray:
    """For each bin, whether it is a single value with more than this share of the rows."""
    shares = np.array(column.counts[:-1]) / sum(column.counts)
    return np.equal(column.lows, column.highs) & (shares > 1 / one_in)


def is_peak(column: NumberColumn) -> np.ndarray:
    """For each bin, whether it is a frequent value that towers over the values beside it.

    The common values of a count or a score do not, and what raises the number must move them too.
    """
    widths = np.subtract(column.highs, column.lows)
    values = widths / column.step + 1 if column.step else np.where(widths, np.inf, 1)
    rows_a_value = np.array(column.counts[:-1]) / values
    padded = np.pad(rows_a_value, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    return is_frequent_value(column) & (rows_a_value > _TIMES_NEIGHBOUR * beside)


def on_the_scale(column: NumberColumn, spikes: list[int]) -> list[int]:
    """The codes of those spikes that are ordinary values, though rounded or common ones.

    A lone spike, or one at an end, may have other causes than the rest: a cost of 0, or a 999.
    """
    inner = [code for code in spikes if 0 < code < column.missing - 1]
    return inner if len(inner) > 1 else []
