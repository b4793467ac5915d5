"""Which kind each column has, from how the sites read it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fedgen.errors import FedgenError
from fedgen.tables.queries.column_headers import Headers
from fedgen.tables.read import Kind, column_key
from fedgen.tables.read.mismatches import shared_kind
from fedgen.tables.schema.columns import Column

# One small site that takes a category for an identifier does not decide for the others.
_ID_SHARE = 0.25


class Agreed(NamedTuple):
    kind: Kind
    dtype: str | None
    few_values: bool


def agree_kinds(sites: Mapping[str, Headers], names: list[str]) -> dict[str, Agreed]:
    own_names = {site: {column_key(n): n for n in own.columns} for site, own in sites.items()}
    agreed, problems = {}, []
    for name in names:
        spelled = {site: own[column_key(name)] for site, own in own_names.items()}
        readings = {site: sites[site].readings[own] for site, own in spelled.items()}
        try:
            kind = shared_kind(name, readings, _ID_SHARE)
        except FedgenError as clash:
            problems.append(str(clash))
            continue
        # The dtype that most rows have, among the sites that read the column as agreed.
        rows: Counter[str | None] = Counter()
        for site, reading in readings.items():
            if reading.kind == kind:
                rows[sites[site].dtypes.get(spelled[site])] += reading.filled
        few_values = all(reading.few_values for reading in readings.values())
        agreed[name] = Agreed(kind, max(rows, key=rows.__getitem__, default=None), few_values)
    if problems:
        raise FedgenError("\n".join(problems[:10]))
    return agreed


def with_input_style(column: Column, agreed: Agreed) -> Column:
    """Add what makes the column's samples look like the sites' own cells."""
    if column.kind != agreed.kind or column.kind == "id":  # None of its values is kept.
        return column
    return column.model_copy(update={"dtype": agreed.dtype})
