"""A first draft of `data.columns`, for the user to check and complete."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import yaml

from fedgen.tables.agree.surveys.reach import Reach
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn

_PREFACE = """\
# A template for data.columns. Declarations are public, and privacy=dp does not protect them.
# These values and bounds come from your rows: replace them with those of a codebook or a form,
# and add the rare values that are left out here.
"""
# A column is worth declaring if the noise would hide the values of this share of its rows.
_LOST_SHARE = 0.02


def template(columns: Iterable[Column]) -> str:
    entries = {column.name: _entry(column) for column in columns}
    return _PREFACE + yaml.safe_dump(
        entries, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def worth_declaring(columns: Iterable[Column], reach: Reach, sites: int) -> Iterator[str]:
    """It takes the sites to be alike. A value that crowds at one of them passes sooner."""
    for column in columns:
        counts = np.array(column.counts[: column.missing])
        if isinstance(column, CategoryColumn):
            is_lost = counts < reach.for_a_value * sites
        elif isinstance(column, NumberColumn):
            is_lost = np.full(len(counts), reach.for_a_range > 5 * _LOST_SHARE * counts.sum())
        else:
            continue
        if counts[is_lost].sum() > _LOST_SHARE * counts.sum():
            yield column.name


def _entry(column: Column) -> dict[str, Any]:
    if isinstance(column, CategoryColumn):
        if column.form:
            return {"kind": "set"}
        return (
            {"kind": "category", "values": list(column.values)}
            if column.values
            else {"kind": "drop"}
        )
    if not isinstance(column, NumberColumn):
        return {"kind": "id"}
    low, high = column.kind.round_bounds(column.lows[0], column.highs[-1])
    return {"kind": str(column.kind), "min": low, "max": high}
