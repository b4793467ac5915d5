"""Each column's kind, categories or bins from noisy counts, in four exchanges after the header.

Only the header and the file's spelling are public. A fully declared column needs no exchange.
"""

from collections.abc import Mapping

import numpy as np
import torch

from fedgen.errors import FedgenError
from fedgen.privacy.counts import NoisyCounts
from fedgen.protocol.aggregator import add_up
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.noisy.drafts import Draft
from fedgen.tables.queries.column_headers import Headers
from fedgen.tables.queries.noisy_histograms import SHARES_BY_PASS, NoisyHistograms
from fedgen.tables.queries.noisy_tails import NoisyTails
from fedgen.tables.read import column_key, column_specs
from fedgen.tables.read.cell_by_cell import LOOKS
from fedgen.tables.schema.columns import Column
from fedgen.tensors import Tensors, count_tensors

# For a table whose columns are all declared, since its schema gets no count.
_NOMINAL_ROWS = 10_000


def estimate_columns(
    federation: Federation, headers: Mapping[str, Headers], names: list[str], target: str | None
) -> list[Column]:
    specs, looks = column_specs(federation.settings.data.columns), _summed_looks(headers)
    noise = _deviation(federation, "kinds", len(looks))
    drafts = [
        Draft.of(name, specs.get(column_key(name)), looks.get(column_key(name)), noise)
        for name in names
    ]
    open_drafts = [draft for draft in drafts if not draft.is_declared]
    counts: dict[str, np.ndarray] = {}
    for which, (share, _) in SHARES_BY_PASS.items() if open_drafts else ():
        is_last = which == "counts"
        if is_last:
            _find_ends(federation, [draft for draft in open_drafts if draft.tails])
        counted = [draft for draft in open_drafts if draft.edges is not None or is_last]
        searched = [draft for draft in open_drafts if draft.kind == "category" and not is_last]
        query = NoisyHistograms(
            which=which,
            counted={draft.name: draft.grouping() for draft in counted},
            searched={draft.name: draft.grouping() for draft in searched},
        )
        total = federation.total(query, query.zero(), everyone=True)
        counts, noise = _arrays(total.sum.counts), _deviation(federation, share, len(counted))
        for draft in () if is_last else counted:
            draft.narrow(counts[draft.name], noise, is_first=which == "coarse")
        for draft in searched:
            found = (reply.values[draft.name] for reply in total.by_client.values())
            draft.values = sorted(set(draft.values).union(*found))

    rows = max(1, round(np.median([c.sum() for c in counts.values()] or _NOMINAL_ROWS)))
    columns = [draft.column(counts.get(draft.name), noise, rows) for draft in drafts]
    learned = {c.name: c.missing for c in columns if c.kind not in ("id", "empty")}
    if not learned or (target and learned.get(target, 0) < 2):
        raise FedgenError(
            f"At privacy.epsilon={federation.settings.privacy.epsilon:g} the sites have too few "
            f"rows to show the values of {repr(target) if learned else 'any column'}. Declare "
            "`kind` with `values`, or `min` and `max`, in data.columns."
        )
    return [c.model_copy(update={"dtype": _dtype(headers, c.name)}) for c in columns]


def _find_ends(federation: Federation, drafts: list[Draft]) -> None:
    if drafts:
        query = NoisyTails(columns={draft.name: draft.tail_cells() for draft in drafts})
        counts = _arrays(federation.total(query, query.zero(), everyone=True).sum.counts)
        for draft in drafts:
            draft.find_ends(counts[draft.name], _deviation(federation, "tails", 1))


def _summed_looks(headers: Mapping[str, Headers]) -> dict[str, np.ndarray]:
    """By column key. Each site gave them under its own names, since none were agreed yet."""
    sites = [
        count_tensors(
            {
                column_key(name): np.pad(cells, (0, len(LOOKS) - len(cells)))
                for name, cells in header.looks.items()
            }
        )
        for header in headers.values()
    ]
    return _arrays(add_up(sites, {key: torch.zeros_like(own) for key, own in sites[0].items()}))


def _arrays(counts: Tensors) -> dict[str, np.ndarray]:
    return {name: cells.double().numpy() for name, cells in counts.items()}


def _deviation(federation: Federation, share: str, histograms: int) -> float:
    """Of the noise in one cell of the sites' total."""
    at_one_site = NoisyCounts(federation.settings.privacy).deviation(share, histograms)
    return at_one_site * len(federation.clients) ** 0.5


def _dtype(headers: Mapping[str, Headers], name: str) -> str | None:
    """That of the sites' DataFrames or Parquet files, if they all have the same."""
    found = {header.dtypes.get(name) for header in headers.values()}
    return found.pop() if len(found) == 1 else None
