"""Which columns the shared table has, and of what kind, from the sites' headers."""

from collections.abc import Mapping
from typing import NamedTuple

from fedgen.data.tables import Kind, column_key
from fedgen.data.tables.columns import NUMERIC
from fedgen.data.tables.mismatches import warn_of_units
from fedgen.errors import FedgenError
from fedgen.schema.tables.summaries import Header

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


def agree_headers(sites: Mapping[str, Mapping[str, Header]]) -> dict[str, Agreed]:
    """Names and their order are those of the first site."""
    names: dict[str, str] = {}
    by_key: dict[str, dict[str, Header]] = {}
    for site, headers in sites.items():
        for name, header in headers.items():
            names.setdefault(column_key(name), name)
            by_key.setdefault(column_key(name), {})[site] = header

    agreed, problems = {}, []
    for key, headers in by_key.items():
        name = names[key]
        if any(header.kind == "drop" for header in headers.values()):
            continue
        if lacking := [site for site in sites if site not in headers]:
            problems.append(
                f"The column {name!r} is at {_listed(list(headers))} but not at "
                f"{_listed(lacking)}. Rename or add it there, or leave it out with "
                "`kind: drop` in data.columns."
            )
        elif (kind := _common_kind(headers)) is None:
            problems.append(_clash(name, headers))
        else:
            numeric = {site: own for site, own in headers.items() if own.kind in NUMERIC}
            warn_of_units(name, {site: own.unit for site, own in numeric.items()})
            few_values = all(header.few_values for header in headers.values())
            agreed[name] = Agreed(kind, _common_dtype(headers, kind), few_values)
    if problems:
        raise FedgenError("\n".join(problems[:10]))
    return agreed


def _common_kind(headers: Mapping[str, Header]) -> Kind | None:
    filled = [header for header in headers.values() if header.kind != "empty" and header.filled]
    kinds = {header.kind for header in filled}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "empty"
    if "date" in kinds:
        return None
    texts = [header for header in filled if header.kind in ("category", "id")]
    numbers = [header for header in filled if header not in texts]
    if not texts:
        return "number"
    # At a small site a category looks like an identifier, and the other way round.
    id_rows = sum(header.filled for header in filled if header.kind == "id")
    if 4 * id_rows >= sum(header.filled for header in filled):
        return None if "number" in kinds else "id"
    are_digits = all(header.all_digits for header in texts)
    if numbers and are_digits and "category" not in kinds:
        return "number" if "number" in kinds else "integer"
    # Codes such as 10, 20, 2B or 00501 look like numbers where only some of them occur.
    if all(header.few_values or (are_digits and header.kind == "integer") for header in numbers):
        return "category"
    return None


def _common_dtype(headers: Mapping[str, Header], kind: Kind) -> str | None:
    """The dtype that most rows have, among the sites that read the column as agreed."""
    rows: dict[str | None, int] = {}
    for header in headers.values():
        if header.kind == kind:
            rows[header.dtype] = rows.get(header.dtype, 0) + header.filled
    return max(rows, key=rows.__getitem__, default=None)


def _clash(name: str, headers: Mapping[str, Header]) -> str:
    sites: dict[str, list[str]] = {}
    for site, header in headers.items():
        if header.kind != "empty":
            sites.setdefault(_WORDS[header.kind], []).append(site)
    found = ", but ".join(f"{word} at {_listed(where)}" for word, where in sites.items())
    return (
        f"The column {name!r} holds {found}. Mend the odd file (`fedgen schema FILE` shows how "
        "it is read), or give the column a `kind` in data.columns."
    )


def _listed(sites: list[str]) -> str:
    more = f" and {len(sites) - 5} more" if len(sites) > 5 else ""
    return ", ".join(sites[:5]) + more
