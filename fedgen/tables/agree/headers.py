"""Which kind each column has, from how the sites read it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fedgen.errors import FedgenError
from fedgen.tables.kinds import Kind
from fedgen.tables.queries.column_headers import Headers
from fedgen.tables.read import column_key
from fedgen.tables.read.mismatches import Reading, shared_kind
from fedgen.text.dtype_names import zone_of

# One small site that takes a category for an identifier does not decide for the others.
_ID_SHARE = 0.25


class Agreed(NamedTuple):
    kind: Kind
    dtype: str | None
    few_values: bool
    # As in `Reading`.
    form: str | None = None
    has_marks: bool = False
    is_long: bool = False
    # Whether some site does not record it.
    is_partial: bool = False

    @property
    def is_set(self) -> bool:
        return self.kind.is_category and self.form is not None


def agree_kinds(sites: Mapping[str, Headers], names: list[str]) -> dict[str, Agreed]:
    own_names = {site: {column_key(n): n for n in reply.columns} for site, reply in sites.items()}
    agreed, problems = {}, []
    for name in names:
        spelled = {site: by_key[column_key(name)] for site, by_key in own_names.items()}
        readings = {site: sites[site].readings[header] for site, header in spelled.items()}
        try:
            kind = shared_kind(name, readings, _ID_SHARE)
        except FedgenError as clash:
            problems.append(str(clash))
            continue
        dtypes = [sites[site].dtypes.get(spelled[site]) for site in readings]
        is_partial = any(spelled[site] in sites[site].absent for site in sites)
        styled = _agreed(kind, list(zip(readings.values(), dtypes, strict=True)))
        agreed[name] = styled._replace(is_partial=is_partial)
    if problems:
        raise FedgenError("\n".join(problems[:10]))
    return agreed


def _agreed(kind: Kind, sites: list[tuple[Reading, str | None]]) -> Agreed:
    """The dtype and the form that most rows have, among the sites that read it as agreed."""
    dtypes, forms = Counter[str | None](), Counter[str | None]()
    for reading, dtype in sites:
        if reading.kind == kind:
            dtypes[dtype] += reading.filled
            # A small site cannot tell a set from a category.
            if reading.form or not kind.is_category:
                forms[reading.form] += reading.filled
    zones = {zone_of(dtype) for dtype in dtypes} - {None}
    # Where numbers were read as text, it was for their marks.
    has_marks = (
        any(reading.has_marks or reading.kind.is_category for reading, _ in sites) or len(zones) > 1
    )
    return Agreed(
        kind,
        dtype=max(dtypes, key=dtypes.__getitem__, default=None),
        few_values=all(reading.few_values for reading, _ in sites),
        form=max(forms, key=forms.__getitem__, default=None),
        has_marks=has_marks and kind.is_ordered,
        is_long=kind.is_whole and any(reading.is_long for reading, _ in sites),
    )
