"""Refuses to fill rows that are in other codes or units than the model."""

import numpy as np
import pandas as pd

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.survey.mismatch import mismatch
from fedgen.text.numbers import as_numbers

# Among fewer cells, many may be unusual by chance, and among the fewest, all.
_ENOUGH_CELLS, _FEWEST_CELLS = 5, 3
# With this share of its rows in values that it cannot name, a model expects unknown ones.
_MANY_RARE = 0.1
# Low enough for one of two codes, as where a file has W and M for F and M.
_MANY_UNKNOWN = 0.3


def check_fits_model(column: Column, cells: pd.Series) -> None:
    given = cells.dropna()
    if isinstance(column, CategoryColumn) and column.values and not column.form:
        _check_codes(column, given)
    elif isinstance(column, NumberColumn) and not column.kind.is_moment:
        _check_scale(column, given)


def _check_codes(column: CategoryColumn, given: pd.Series) -> None:
    unknown = given[column.encode(given) == column.suppressed]
    if unknown.empty:
        return
    folded = {value.casefold() for value in column.values}
    is_closed = column.counts[column.suppressed] < _MANY_RARE * sum(column.counts)
    is_other_coding = (
        is_closed and given.nunique() > 1 and _are_many(len(unknown), given, _MANY_UNKNOWN)
    )
    if is_other_coding or unknown.str.casefold().isin(folded).sum() > _MANY_UNKNOWN * len(given):
        raise FedgenError(
            f"The column {column.name!r} has values such as {unknown.iloc[0]!r}, where the model "
            f"has {', '.join(map(repr, column.values[:5]))}. Recode it, or leave it out."
        )
    if is_closed:
        log.warning(
            "In %d rows %r has a value that the model lacks, such as %r. It counts as unknown.",
            *(len(unknown), column.name, unknown.iloc[0]),
        )


def _are_many(unusual: int, given: pd.Series, share: float) -> bool:
    are_all = unusual == len(given) >= _FEWEST_CELLS
    return are_all or unusual >= max(_ENOUGH_CELLS, share * len(given))


def _check_scale(column: NumberColumn, given: pd.Series) -> None:
    numbers, low, high = as_numbers(given), column.lows[0], column.highs[-1]
    margin = (high - low) / 10
    outside = ((numbers < low - margin) | (numbers > high + margin)).sum()
    # `mismatch` takes a site's rows out of the counts, so these are put in.
    here = np.bincount(column.positions(numbers).astype(np.int64), minlength=column.size)
    pooled = column.model_copy(update={"counts": tuple(here + column.counts)})
    is_outside = margin and _are_many(outside, given, 0.5)
    if is_outside or mismatch(given, pooled) == "scale":
        label = column.kind.label
        raise FedgenError(
            f"The column {column.name!r} seems to be in another unit than the model's. Its median "
            f"is {label(float(np.median(numbers)))}, and the model has {label(low)} to "
            f"{label(high)}. Convert it, or leave it out."
        )
