"""The kind of a column that the user did not declare."""

import pandas as pd

from fedgen.progress import log
from fedgen.tables.kinds import Kind, all_kinds
from fedgen.tables.read.parsing import Cells
from fedgen.text.cells import is_sheet_error
from fedgen.text.headers import column_key

_MANY_ERRORS = 0.1


def guess(cells: Cells, name: str, dtype: str | None) -> tuple[Kind, pd.Series]:
    """Returns the kind, and the values read as that kind."""
    if declared := cells.spec(name).read_as:
        return declared, cells.read(name, declared)
    column = cells.column(name, dtype)
    possible = (kind for kind in all_kinds() if not (kind.is_ordered and column.is_categorical))
    recognised = next(kind for kind in possible if kind.recognises(column))
    values = cells.read(name, recognised)
    kind = recognised.refined(column, values)
    if kind.widest != recognised.widest:
        return kind, cells.read(name, kind)
    if kind.is_category:
        _warn_of_spellings(cells, name, values)
    _warn_of_errors(cells, name)
    return kind, values


def _warn_of_errors(cells: Cells, name: str) -> None:
    errors = list(filter(is_sheet_error, cells.texts(name)))
    if errors and (share := cells.frame[name].isin(errors).mean()) >= _MANY_ERRORS:
        log.warning(
            "Column %r of %s has a spreadsheet's error, such as %s, in %.0f%% of its rows. "
            "Those cells count as missing.",
            *(name, cells.origin, errors[0], 100 * share),
        )


def _warn_of_spellings(cells: Cells, name: str, values: pd.Series) -> None:
    distinct = values.dropna().unique()
    if len({column_key(text).rstrip(".") for text in distinct}) < len(distinct):
        log.warning(
            "Column %r of %s has values that differ only in case, spaces, width or a full stop. "
            "They count as different categories.",
            *(name, cells.origin),
        )
