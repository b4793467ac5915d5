"""Which kind each column has, from how the sites read it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fedgen.errors import FedgenError
from fedgen.tables.queries.column_headers import Headers, Reading
from fedgen.tables.read import Kind, column_key
from fedgen.tables.read.columns import NUMERIC
from fedgen.tables.read.mismatches import warn_of_units
from fedgen.tables.schema.columns import Column

_WORDS = {
    "category": "text",
    "id": "text that differs from row to row",
    "integer": "whole numbers",
    "number": "numbers",
    "date": "dates",
}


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
        if (kind := _common_kind(readings)) is None:
            problems.append(_clash(name, readings))
            continue
        warn_of_units(name, {site: r.unit for site, r in readings.items() if r.kind in NUMERIC})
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


def _common_kind(readings: Mapping[str, Reading]) -> Kind | None:
    filled = [
        reading for reading in readings.values() if reading.kind != "empty" and reading.filled
    ]
    kinds = {reading.kind for reading in filled}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "empty"
    if "date" in kinds:
        return None
    texts = [reading for reading in filled if reading.kind in ("category", "id")]
    numbers = [reading for reading in filled if reading not in texts]
    if not texts:
        return "number"
    # At a small site a category looks like an identifier, and the other way round.
    id_rows = sum(reading.filled for reading in filled if reading.kind == "id")
    if 4 * id_rows >= sum(reading.filled for reading in filled):
        return None if "number" in kinds else "id"
    are_digits = all(reading.all_digits for reading in texts)
    if numbers and are_digits and "category" not in kinds:
        return "number" if "number" in kinds else "integer"
    # Codes such as 10, 20, 2B or 00501 look like numbers where only some of them occur.
    if all(reading.few_values or (are_digits and reading.kind == "integer") for reading in numbers):
        return "category"
    return None


def _clash(name: str, readings: Mapping[str, Reading]) -> str:
    sites: dict[str, list[str]] = {}
    for site, reading in readings.items():
        if reading.kind != "empty":
            sites.setdefault(_WORDS[reading.kind], []).append(site)
    found = ", but ".join(f"{word} at {listed(where)}" for word, where in sites.items())
    return (
        f"The column {name!r} holds {found}. Mend the odd file (`fedgen schema FILE` shows how "
        "it is read), or give the column a `kind` in data.columns."
    )


def listed(sites: list[str]) -> str:
    more = f" and {len(sites) - 5} more" if len(sites) > 5 else ""
    return ", ".join(sites[:5]) + more
