"""All that a site says about its table under privacy."""

import numpy as np
import pandas as pd

from fedgen.config.settings import DataSettings
from fedgen.data.tables import ColumnSpec, Table, column_key, column_specs
from fedgen.privacy.budget import SHARES
from fedgen.privacy.counts import Summaries
from fedgen.privacy.tables import cells
from fedgen.schema.base import Json
from fedgen.schema.tables.columns import as_numbers

# For each question about whole columns: the release of its histograms, and that of its new values.
RELEASES = {
    "coarse": ("coarse_bins", "common_values"),
    "fine": ("fine_bins", "rarer_values"),
    "counts": ("counts", None),
}


def answer(question: Json, rows: Table, data: DataSettings, noisy: Summaries) -> Json:
    if question["about"] == "header":
        return _header(rows, data, noisy)
    if question["about"] == "tails":
        return {"counts": _tails(question["counted"], rows, noisy), "share": SHARES["tails"]}
    bins, values = RELEASES[question["about"]]
    counted, named = question["counted"], question["named"]
    frame = cells.read(rows, {name: asked["kind"] for name, asked in (counted | named).items()})
    counts = {name: histogram(frame[name], asked) for name, asked in counted.items()}
    reply: Json = {"counts": noisy.histograms(bins, counts)}
    if values is not None:
        # A row spends nothing on values that are known already, so rarer ones get all its weight.
        new = {n: frame[n].mask(frame[n].isin(asked["values"])) for n, asked in named.items()}
        reply["values"] = noisy.frequent_values(values, pd.DataFrame(new), data.min_count)
    return reply


def histogram(column: pd.Series, asked: Json) -> np.ndarray:
    """The rows in each bin or with each value, then the missing ones, then any others."""
    if "edges" in asked:
        size, numbers = len(asked["edges"]) - 1, as_numbers(column)
        codes = np.searchsorted(asked["edges"][1:-1], (numbers / asked["step"]).round(), "right")
        codes[np.isnan(numbers)] = size
    else:
        size = len(asked["values"])
        codes = pd.Index(asked["values"], dtype=object).get_indexer(column.astype(object))
        codes[codes < 0] = size + 1
        codes[column.isna().to_numpy()] = size
    return np.bincount(codes, minlength=size + 2)


def _tails(counted: Json, rows: Table, noisy: Summaries) -> Json:
    """For each column, the rows in the cells of its lower tail and then of its upper one."""
    frame = cells.read(rows, {name: asked["kind"] for name, asked in counted.items()})
    found, sizes = {}, {}
    for name, asked in counted.items():
        edges, body = np.r_[asked["lower"], asked["upper"]], len(asked["lower"]) - 1
        codes = (
            np.searchsorted(edges, (as_numbers(frame[name]) / asked["step"]).round(), "right") - 1
        )
        is_in_tail = (codes >= 0) & (codes < len(edges) - 1) & (codes != body)
        found[name], sizes[name] = (
            np.where(is_in_tail, codes - (codes > body), np.nan),
            len(edges) - 2,
        )
    return noisy.sparse_histograms("tails", pd.DataFrame(found), sizes)


def _header(table: Table, data: DataSettings, noisy: Summaries) -> Json:
    cells.raw_cells(table)  # Refuses a folder now, even if every column is declared.
    specs = column_specs(data.columns)
    kinds = {name: getattr(specs.get(column_key(name)), "kind", None) for name in table.kinds}
    asked = [name for name, kind in kinds.items() if kind in (None, "number", "date")]
    asked = [name for name in asked if not is_declared(specs.get(column_key(name)))]
    looks = {name: cells.looks(table, name) for name in asked}
    names = [name for name, kind in kinds.items() if kind != "drop"]
    noisy_looks = noisy.histograms("kinds", looks) if looks else {}
    return {"columns": names, "dtypes": table.dtypes, "looks": noisy_looks}


def is_declared(spec: ColumnSpec | None) -> bool:
    """Whether `data.columns` says all that the schema needs, so that the column costs nothing."""
    if spec is None or spec.kind is None:
        return False
    return spec.kind == "id" or spec.values is not None or None not in (spec.min, spec.max)
