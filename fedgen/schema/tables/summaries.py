"""All that a site says about its table while the schema is agreed.

1. `Header`: the columns' names and kinds. No value.
2. `Values`: the values that at least `min_count` rows hold, and round bounds.
3. `Tails`, from large sites: how many rows lie beyond round numbers that the server names.
4. `Rest`: how many rows the agreed values leave over, and for numbers roughly where they lie.
"""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from fedgen.config.settings import DataSettings, Section
from fedgen.data.tables import Kind, Table, column_key
from fedgen.data.tables.spellings import respelled
from fedgen.schema.base import Json
from fedgen.schema.tables.bounds import bounds_of
from fedgen.schema.tables.columns import as_numbers
from fedgen.schema.tables.rounding import find_step, on_grid
from fedgen.schema.tables.sketch import Sketch, sketch_of
from fedgen.schema.tables.tails import Tails, count_tails

NUMERIC = ("integer", "number", "date")
# More numbers than this are not worth naming one by one, but for those that many rows share.
MAX_NAMED_NUMBERS = 200
_SPIKE_SHARE = 0.005
_FEW_VALUES = 30


class Header(Section):
    kind: Kind
    dtype: str | None
    filled: NonNegativeInt
    # What decides whether a column that is text at one site and numbers at another is the same.
    few_values: bool
    all_digits: bool
    unit: str | None = None


class Values(Section):
    missing: NonNegativeInt
    filled: NonNegativeInt
    frequent: list[tuple[str | float, PositiveInt]] = []
    step: NonNegativeFloat | None = None
    bounds: tuple[float, float] | None = None


class Rest(Section):
    # Rows with none of the agreed values, and rows below and above the agreed bounds.
    unnamed: NonNegativeInt
    beyond: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    sketch: Sketch | None = None


def answer(question: Json, table: Table, data: DataSettings) -> Json:
    answers: dict[str, Section]
    if question["about"] == "header":
        answers = {name: _header(table, name) for name in table.frame.columns}
    else:
        asked: dict[str, Json] = question["columns"]
        cells = _cells(table, {name: column["kind"] for name, column in asked.items()})
        summarise = {"values": _values, "tails": _tails, "rest": _rest}[question["about"]]
        answers = {
            name: summarise(*cells[name], column, data.min_count) for name, column in asked.items()
        }
    return {name: part.model_dump(mode="json") for name, part in answers.items()}


def _cells(table: Table, kinds: dict[str, Any]) -> dict[str, tuple[pd.Series, bool]]:
    """Each column, and whether it is secret: an identifier here, whatever the others agreed."""
    own_ids = {column_key(name) for name, kind in table.kinds.items() if kind == "id"}
    frame = table.as_kinds(kinds).frame
    for name, kind in kinds.items():
        if kind == "category" and (own := table.spellings.get(column_key(name))):
            frame[name] = frame[name].replace(own)
    return {
        name: (frame[name], kind == "id" or column_key(name) in own_ids)
        for name, kind in kinds.items()
    }


def _header(table: Table, name: str) -> Header:
    kind = table.kinds[name]
    cells = table.frame[name].dropna() if kind != "drop" else pd.Series([], dtype=object)
    distinct = pd.Series(cells.unique())
    is_text = kind in ("category", "id")
    return Header(
        kind=kind,
        dtype=table.dtypes.get(name),
        filled=len(cells),
        few_values=len(distinct) <= _FEW_VALUES,
        all_digits=is_text and bool(distinct.astype(str).str.fullmatch(r"-?\d+").all()),
        unit=table.units.get(column_key(name)),
    )


def _values(cells: pd.Series, is_secret: bool, asked: Json, min_count: int) -> Values:
    if asked["kind"] in NUMERIC and not is_secret:
        return _numeric_values(as_numbers(cells), asked["kind"], min_count)
    filled = int(cells.notna().sum())
    frequent: list[tuple[str | float, int]] = []
    if not is_secret:
        counts = cells.value_counts()
        counts = counts[counts >= min_count]
        frequent = sorted((str(text), int(rows)) for text, rows in counts.items())
    return Values(missing=len(cells) - filled, filled=filled, frequent=frequent)


def _numeric_values(cells: np.ndarray, kind: str, min_count: int) -> Values:
    numbers = np.sort(cells[~np.isnan(cells)])
    sizes: Json = {"missing": len(cells) - len(numbers), "filled": len(numbers)}
    if len(numbers) < min_count:
        return Values(**sizes)
    nonzero = numbers[numbers != 0]
    step = find_step(nonzero, kind, min(min_count - 1, len(nonzero) // 500))
    numbers = on_grid(numbers, step)
    values, counts = np.unique(numbers, return_counts=True)
    is_named = counts >= min_count
    if is_named.sum() > MAX_NAMED_NUMBERS:
        is_named &= counts >= max(2, _SPIKE_SHARE * len(numbers))
    return Values(
        **sizes,
        frequent=list(zip(values[is_named].tolist(), counts[is_named].tolist(), strict=True)),
        step=step if len(nonzero) else None,
        bounds=bounds_of(numbers, step, min_count),
    )


def _tails(cells: pd.Series, is_secret: bool, asked: Json, min_count: int) -> Tails:
    return Tails() if is_secret else count_tails(_sorted(cells, asked), asked["cuts"], min_count)


def _sorted(cells: pd.Series, asked: Json) -> np.ndarray:
    numbers = as_numbers(cells)
    return on_grid(np.sort(numbers[~np.isnan(numbers)]), asked["step"])


def _rest(cells: pd.Series, is_secret: bool, asked: Json, min_count: int) -> Rest:
    if asked["kind"] not in NUMERIC:
        texts = respelled(cells.dropna(), asked["named"])
        return Rest(unnamed=int((~texts.isin(asked["named"])).sum()))
    numbers = _sorted(cells, asked)
    rest = numbers[~np.isin(numbers, asked["named"])]
    if asked["bounds"] is None:
        return Rest(unnamed=len(rest))
    low, high = asked["bounds"]
    sketch = None
    own = bounds_of(rest, asked["step"], min_count) or bounds_of(numbers, asked["step"], min_count)
    if own and not is_secret:
        lower, upper = count_tails(numbers, asked["cuts"], min_count).beyond
        own = min([own[0], *dict(lower)]), max([own[1], *dict(upper)])
        # A declared bound is public, so the tails may reach out to it.
        ends = np.where(asked["declared"], asked["bounds"], own).clip(low, high).tolist()
        sketch = sketch_of(rest.clip(*ends), (ends[0], ends[1]), asked["step"], min_count)
    beyond = int((numbers < low).sum()), int((numbers > high).sum())
    return Rest(unnamed=len(rest), beyond=beyond, sketch=sketch)
