"""Each column's kind and its categories or bins under `privacy=dp`: declared, or else surveyed."""

import re
from collections.abc import Mapping

import numpy as np

from fedgen.errors import FedgenError
from fedgen.privacy.budget import noise_in_total
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.declared import Declared, declared_specs, is_fully_declared
from fedgen.tables.agree.surveys.noisy import NoisySurvey
from fedgen.tables.agree.surveys.reach import Reach
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn, PlaceholderColumn
from fedgen.tables.generators.marginals import PORTIONS
from fedgen.tables.kinds import ID, OrderedKind
from fedgen.tables.queries.column_headers import Headers
from fedgen.tables.read import ColumnSpec, column_key
from fedgen.tables.survey.noisy_bins import declared_bins, public_bins, value_ranges

# The weight of an empty cell in a declared column, beside that of one of its values.
_RARELY = 0.01


def private_columns(
    federation: Federation,
    headers: Mapping[str, Headers],
    names: list[str],
    target: str | None,
    known: Mapping[str, ColumnSpec] = {},
    counts: Mapping[str, ColumnSpec] = {},
) -> list[Column]:
    """`known` goes on top of `data.columns`. So do `counts` of rows, which are not the user's."""
    settings = federation.settings
    rows = sum(client.rows for client in federation.clients)
    withheld = (name for header in headers.values() for name in header.identifiers)
    specs = declared_specs(federation)
    specs |= {column_key(name): spec for name, spec in {**known, **counts}.items()}
    specs |= {column_key(name): ColumnSpec(kind=ID) for name in withheld}
    by_name = {name: specs.get(column_key(name)) for name in names}
    found = {
        name: _declared_column(name, spec, rows, noise_in_a_bin(federation, len(names)))
        for name, spec in by_name.items()
        if spec is not None and is_fully_declared(spec)
    }
    undeclared = {name: spec for name, spec in by_name.items() if name not in found}
    _advise(federation, rows, len(names), list(undeclared))
    if undeclared:
        survey = NoisySurvey(federation, undeclared)
        surveyed, notices = survey.columns(survey.count(), specs, target)
        notices.show()
        found |= {column.name: column for column in surveyed}
    columns = [_with_site_sizes(found[name], federation) for name in names]
    learned = {c.name: c.missing for c in columns if c.kind.is_modelled}
    learned = {name: values for name, values in learned.items() if name not in counts}
    if not learned or (target and learned.get(target, 0) < 2):
        raise FedgenError(
            f"At privacy.epsilon={settings.privacy.epsilon:g} the sites have too few "
            f"rows to show the values of {repr(target) if learned else 'any column'}. Declare "
            "`kind` with `values`, or `min` and `max`, in data.columns."
        )
    is_typed = all(header.dtypes for header in headers.values())
    return [c.model_copy(update={"dtype": _dtype(c)}) for c in columns] if is_typed else columns


def _declared_column(name: str, spec: ColumnSpec, rows: int, noise: float) -> Column:
    """It has no counts: it starts out even, and the model does the rest."""
    kind, declared = spec.read_as, Declared.of(spec)
    if declared.values is not None:
        counts = (*_even_counts(len(declared.values), rows), 0)
        return CategoryColumn(name=name, values=declared.values, counts=counts)
    if not isinstance(kind, OrderedKind):
        return PlaceholderColumn(name=name, counts=_even_counts(1, rows))
    step = kind.declared_step(declared.low, declared.high)
    first, *_, last = public_bins(kind, step, declared.low, declared.high).ravel()
    return even_column(name, kind, step, declared_bins(first, last, rows / noise), rows)


def even_column(name: str, kind: OrderedKind, step: float, bins: np.ndarray, rows: int) -> Column:
    """`bins` are counted in steps."""
    lows, highs = zip(*value_ranges(bins, step), strict=True)
    counts = _even_counts(len(lows), rows)
    return NumberColumn(name=name, kind=kind, lows=lows, highs=highs, step=step, counts=counts)


def noise_in_a_bin(federation: Federation, columns: int) -> float:
    """About the deviation in the model's own count of one of so many columns."""
    sites = len(federation.clients)
    return noise_in_total(PORTIONS[0], federation.settings, sites) * columns**0.5


def _even_counts(values: int, rows: float) -> tuple[float, ...]:
    """Returns a count for each value, and then one for an empty cell."""
    return (*[rows / values] * values, _RARELY * rows / values)


def _advise(federation: Federation, rows: int, columns: int, undeclared: list[str]) -> None:
    settings, sites = federation.settings, len(federation.clients)
    reach = Reach.of(settings, rows, sites, columns, len(undeclared))
    advice = " ".join(reach.in_words(settings, sites))
    if reach.is_short:
        listed = ", ".join(undeclared)
        log.warning(
            "%s Declare these in data.columns, from `fedgen schema -o`: %s.", advice, listed
        )
    else:
        log.info("%s", advice)


def _with_site_sizes(column: Column, federation: Federation) -> Column:
    """The sites have told their noisy sizes already, and no row lacks its site."""
    if column.name != federation.settings.data.site_column:
        return column
    sizes = (float(client.rows) for client in federation.clients)
    return column.model_copy(update={"counts": (*sizes, 0.0, 0.0)})


def _dtype(column: Column) -> str | None:
    """For DataFrames and typed files, the one that pandas would give these categories."""
    if not isinstance(column, CategoryColumn) or not column.values:
        return None
    if set(column.values) <= {"True", "False"}:
        return "bool"
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", value) for value in column.values)
    return "int64" if are_whole else None
