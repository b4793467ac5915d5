"""Draws the empty cells of a user's rows, and leaves every other cell as it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from fedgen.compute import seeded
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.kinds import CATEGORY
from fedgen.tables.models.base import TableGenerator
from fedgen.tables.read import Table, cell_by_cell, column_key, read_table
from fedgen.tables.recodings.base import with_cells
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.recodings.marks import Marks
from fedgen.tables.sample.misfit import check_fits_model
from fedgen.tables.schema import TableSchema
from fedgen.text.cells import from_values, means_missing, spelled
from fedgen.text.headers import tidy


def fill_frame(model: TableGenerator, frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The frame may lack some of the model's columns, and have others."""
    schema, headers = model.schema, _headers(model.schema, frame)
    gaps = {column: _is_empty(column, frame[header]) for column, header in headers.items()}
    gaps = {column: is_empty for column, is_empty in gaps.items() if is_empty.any()}
    if idle := [column for column in gaps if not column.kind.is_modelled]:
        names = ", ".join(column.name for column in idle)
        log.warning("The model has no values for these columns, so their gaps stay: %s.", names)
    gaps = {column: is_empty for column, is_empty in gaps.items() if column not in idle}
    filled = frame.copy()
    if not gaps:
        return filled

    # All rows are read together, since one row may show how a column spells its dates.
    cells = {column.name: _readable(column, frame[header]) for column, header in headers.items()}
    whole = pd.DataFrame(cells).reindex(columns=list(schema.column_kinds))
    table = read_table(whole, kinds=dict.fromkeys(schema.column_kinds, CATEGORY))
    given = _given(schema, table)
    for column in headers:
        check_fits_model(column, given.frame[column.name])
    has_gap = np.any(list(gaps.values()), axis=0)
    settled = _completed(model, given.take(np.flatnonzero(has_gap)), seed)
    drawn = schema.finished(settled)
    for column, is_empty in gaps.items():
        # Timestamps get a timestamp, even where the sites wrote 20240131.
        is_typed = frame[headers[column]].dtype.kind == settled[column.name].dtype.kind in "Mm"
        values = (settled if is_typed and not is_empty.all() else drawn)[column.name]
        values = values[is_empty[has_gap]]
        filled[headers[column]] = _merged(frame[headers[column]], is_empty, values).array
    return filled


def _readable(column: Column, cells: pd.Series) -> pd.api.extensions.ExtensionArray:
    """Alone, a run of digits such as 01022024 does not show that it is a date, or which."""
    read = column.kind.form_reader(column.form) if isinstance(column, NumberColumn) else None
    if read is None or cells.dtype.kind == "M":
        return cells.array

    def text(cell: object) -> str:
        return spelled(cell if (value := read(spelled(cell))) is None else value)

    return cells.astype(object).map(text, "ignore").array


def _given(schema: TableSchema, table: Table) -> Table:
    kinds, cells = schema.column_kinds, table.cells
    assert cells is not None
    marked = [recoding.column for recoding in schema.recodings if isinstance(recoding, Marks)]
    marks = {
        column_key(n): found for n in marked if (found := cells.marks(n, kinds[n])) is not None
    }
    frame = cell_by_cell.read(table, kinds, cell_by_cell.exact_spelling(table))
    return Table(frame, kinds, table.dtypes, marks=marks)


def _completed(model: TableGenerator, table: Table, seed: int) -> pd.DataFrame:
    """The model draws the gaps, and the rules then fit them to the given cells."""
    schema, columns, given = model.schema, model.schema.by_name, table.frame
    for recoding in schema.recodings:
        if isinstance(recoding, Combination) and recoding.is_synonym:
            given = with_cells(given, recoding.keys_from_labels(given, columns))
    rows = schema.encode(replace(table, frame=given)).features
    with seeded(seed, "fill"), torch.inference_mode():
        frame = schema.drafted(model.fill(rows, _is_known(schema, rows)))
    ruled = {name for rule in schema.rules.rules for name in rule.columns}
    ruled |= {
        name
        for recoding in schema.recodings
        if isinstance(recoding, Difference)
        for name in recoding.sources
    }
    pins = {name: given[name].notna().to_numpy() for name in ruled}
    frame = with_cells(frame, {n: given[n].where(pins[n], frame[n]) for n in ruled})
    return schema.solver().settle(frame, f"fill-{seed}", pins).frame


def _headers(schema: TableSchema, frame: pd.DataFrame) -> dict[Column, object]:
    """What the frame calls each of the model's columns that it has."""
    if not isinstance(frame, pd.DataFrame):
        raise FedgenError(f"fill takes a pandas DataFrame, not a {type(frame).__name__}.")
    given = {column_key(str(header)): header for header in frame.columns}
    if len(given) < frame.shape[1]:
        raise FedgenError("fill needs each column's name only once.")
    keys = {column: column_key(column.name) for column in schema.user_columns}
    headers = {column: given[key] for column, key in keys.items() if key in given}
    lacking = ", ".join(column.name for column in keys if column not in headers)
    if not headers:
        raise FedgenError(f"The rows have none of the model's columns: {lacking}.")
    if lacking:
        log.warning("The rows lack these columns, which count as unknown: %s.", lacking)
    return headers


def _is_empty(column: Column, cells: pd.Series) -> np.ndarray:
    """As in a site's file: blank text is empty, and so is "n/a" among numbers."""
    is_number = isinstance(column, NumberColumn)
    texts = (cell for cell in cells.unique() if isinstance(cell, str))
    blanks = [t for t in texts if not tidy(t) or (is_number and means_missing(tidy(t)))]
    return (cells.isna() | cells.astype(object).isin(blanks)).to_numpy()


def _is_known(schema: TableSchema, rows: torch.Tensor) -> torch.Tensor:
    """The codes of values come before those for an empty cell and for an unknown category."""
    known = []
    for column, codes in zip(schema.columns, rows.T.long(), strict=True):
        known.append((codes < column.missing) & (torch.tensor(column.counts)[codes] > 0))
    return torch.stack(known, dim=1)


def _merged(given: pd.Series, is_empty: np.ndarray, drawn: pd.Series) -> pd.Series:
    """In the dtype of the given cells, where that can hold the drawn ones."""
    if is_empty.all():
        return drawn
    dtype, cells = given.dtype, given.to_numpy(object, copy=True)
    looks = pd.api.types.infer_dtype(cells[~is_empty])
    if looks == "string":
        drawn = drawn.astype(object).map(spelled)
    elif looks in ("integer", "floating") and not pd.api.types.is_numeric_dtype(drawn):
        numbers = pd.to_numeric(drawn.astype(object), errors="coerce")
        drawn = (
            numbers
            if numbers.notna().all()
            else drawn.astype(object).where(numbers.isna(), numbers)
        )
    elif pd.api.types.is_datetime64_any_dtype(drawn) and looks in ("date", "datetime"):
        zone = getattr(dtype, "tz", None)
        in_summer = np.ones(len(drawn), dtype=bool)
        drawn = from_values(drawn).dt.tz_localize(zone, in_summer, "shift_forward")
        drawn = drawn.dt.date if looks == "date" else drawn
    cells[is_empty] = drawn.to_numpy(object)
    merged = pd.Series(cells, dtype=object)
    if isinstance(dtype, pd.CategoricalDtype):
        values = pd.unique(np.concatenate([dtype.categories.to_numpy(object), cells]))
        dtype = pd.CategoricalDtype(values.tolist(), dtype.ordered)
    try:
        return merged.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return merged.infer_objects()
