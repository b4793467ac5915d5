"""One kind for a column that several files, or several sites, have each read by themselves."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from pydantic import NonNegativeInt

from fedgen.config.settings import Section
from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.tables.kinds import CATEGORY, DATE, DURATION, EMPTY, ID, INTEGER, NUMBER, Kind
from fedgen.text import clocks, dates
from fedgen.text.numbers import NUMBER_OR_CODE, is_number, limit_of

_FEW_VALUES = 30
# With so many rows, values that mostly differ are no category, and ones that repeat no identifier.
_MANY_ROWS, _ENOUGH_ROWS = 100, 20
# Unless all sites see a time in 830, or a date in 240131, these stay numbers.
_UNSURE_FORMS = (*clocks.DIGIT_FORMS, *dates.SHORT_FORMS, "%Y%m%d%H")


class Reading(Section):
    """How one file or site read a column. It tells no value."""

    kind: Kind
    filled: NonNegativeInt
    few_values: bool
    # Whether the values repeat, or are small numbers, so that they are surely no identifiers.
    no_identifier: bool = False
    # For text: whether all values are digits, codes, or numbers (censored or not), and most differ.
    all_digits: bool = False
    all_codes: bool = False
    all_numbers: bool = False
    mostly_distinct: bool = False
    unit: str | None = None
    # See `Table.forms` and `Table.marks`. A long integer has more digits than a float64.
    form: str | None = None
    has_marks: bool = False
    is_long: bool = False

    @classmethod
    def of(cls, cells: pd.Series, kind: Kind, **spelling: Any) -> Self:
        distinct, filled = pd.Series(cells.dropna().unique()), int(cells.count())
        texts = distinct.astype(str).str if kind.is_text else None
        are_small = kind.is_numeric and bool((distinct.abs() < 1000).all())
        repeat = not kind.is_identifier and len(distinct) <= min(filled / 3, _MANY_ROWS)
        return cls(
            kind=kind,
            filled=filled,
            few_values=len(distinct) <= _FEW_VALUES,
            no_identifier=filled >= _ENOUGH_ROWS and (repeat or are_small),
            all_digits=texts is not None and bool(texts.fullmatch(r"-?\d+").all()),
            all_codes=texts is not None and bool(texts.fullmatch(NUMBER_OR_CODE).all()),
            all_numbers=texts is not None
            and all(is_number(t) or limit_of(t) is not None for t in distinct),
            mostly_distinct=texts is not None and len(distinct) > max(_FEW_VALUES, filled / 2),
            is_long=cells.dtype == "Int64",
            **spelling,
        )

    def without_count(self, site_rows: int) -> Self:
        """`filled` keeps only what `shared_kind` asks of it: none, few, some or many.

        Within that range it is the nearest to the size of the site, which the coordinator knows.
        """
        if not self.filled:
            return self
        if self.filled <= _FEW_VALUES:
            filled = min(max(site_rows, 1), _FEW_VALUES)
        elif self.filled < _MANY_ROWS:
            filled = min(max(site_rows, _FEW_VALUES + 1), _MANY_ROWS - 1)
        else:
            filled = max(site_rows, _MANY_ROWS)
        return self.model_copy(update={"filled": filled})


def shared_kind(name: str, readings: Mapping[str, Reading], id_share: float) -> Kind:
    """`readings` is by file or site. Where one of them has a malformed column, this names it.

    The column holds identifiers if the readings that say so have over `id_share` of the rows.
    """
    filled = {
        place: reading
        for place, reading in readings.items()
        if not reading.kind.is_empty and reading.filled
    }
    if (kind := _shared(list(filled.values()), id_share)) is None:
        raise FedgenError(
            f"The column {name!r} holds {_by_place(filled)}. Mend the odd file (`fedgen schema "
            "FILE` shows how it is read), or give the column a `kind` in data.columns."
        )
    if kind.is_category:
        _warn_of_coding(name, filled)
    _warn_of_units(
        name, {place: reading.unit for place, reading in filled.items() if reading.kind.is_numeric}
    )
    return kind


def _by_place(readings: Mapping[str, Reading]) -> str:
    places: dict[str, list[str]] = {}
    for place, reading in readings.items():
        places.setdefault(reading.kind.plural, []).append(place)
    return ", but ".join(f"{word} at {listed(where)}" for word, where in places.items())


def listed(places: list[str]) -> str:
    more = f" and {len(places) - 5} more" if len(places) > 5 else ""
    return ", ".join(places[:5]) + more


def _shared(readings: list[Reading], id_share: float) -> Kind | None:
    kinds = {reading.kind for reading in readings}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else EMPTY
    if any(reading.form in _UNSURE_FORMS for reading in readings):
        number = {"kind": INTEGER, "form": None}
        others = [r.model_copy(update=number) if r.form in _UNSURE_FORMS else r for r in readings]
        return _shared(others, id_share)
    texts = [reading for reading in readings if reading.kind.is_text]
    numbers = [reading for reading in readings if reading not in texts]
    if DATE in kinds:
        # A site with few rows, or few months, cannot tell 202401 from a number.
        are_digits = all(reading.form for reading in readings if reading.kind.is_date)
        others = [reading for reading in readings if not reading.kind.is_date]
        is_small = all(
            reading.kind.is_whole
            and (reading.few_values if are_digits else reading.filled <= _FEW_VALUES)
            for reading in others
        )
        return DATE if is_small else None
    if any(kind.is_clock for kind in kinds):
        if all(kind.is_clock for kind in kinds):
            return DURATION
        return CATEGORY if texts and all(reading.few_values for reading in readings) else None
    if any(not reading.kind.is_numeric for reading in numbers):
        return None
    if not texts:
        return NUMBER
    # Codes such as 10, 2B or 00501 look like numbers where only some of them occur.
    are_codes = all(reading.all_codes for reading in texts)
    if not are_codes and not all(reading.few_values for reading in numbers):
        # At a small site, a few numbers and <5 look like a scale.
        return NUMBER if all(reading.all_numbers for reading in texts) else None
    # At a small site a category looks like an identifier, and the other way round.
    ids = [reading for reading in texts if reading.kind.is_identifier]
    is_id = sum(reading.filled for reading in ids) > id_share * sum(
        reading.filled for reading in readings
    )
    is_garbled = any(
        reading.mostly_distinct and (is_id or reading.filled >= _MANY_ROWS) for reading in ids
    )
    if is_garbled and any(reading.no_identifier for reading in readings):
        return None
    if is_id:
        return None if NUMBER in kinds else ID
    if numbers and CATEGORY not in kinds and all(reading.all_digits for reading in texts):
        return NUMBER if NUMBER in kinds else INTEGER
    return CATEGORY


def _warn_of_coding(name: str, readings: Mapping[str, Reading]) -> None:
    """As where one site has f and m, and the others 0 and 1, even as a categorical."""
    is_coded = {
        place: reading.model_copy(update={"kind": INTEGER})
        for place, reading in readings.items()
        if reading.kind.is_category and reading.all_digits
    }
    has_words = any(
        reading.kind.is_category and not reading.all_codes for reading in readings.values()
    )
    shown = {**readings, **is_coded} if has_words else readings
    if any(reading.kind.is_ordered for reading in shown.values()):
        log.warning(
            "The column %r holds %s. All count as categories, so check that they are coded alike: "
            "if 1 at one site is f at another, samples will have both.",
            *(name, _by_place(shown)),
        )


def _warn_of_units(name: str, units: Mapping[str, str | None]) -> None:
    """Bare numbers may be in any unit, but 0.15 may be 15%."""
    places = {unit: place for place, unit in reversed(list(units.items()))}
    if len(places.keys() - {None}) > 1 or places.keys() == {"%", None}:
        log.warning(
            "The column %r has %s. Nothing is converted, so check that they are on one scale.",
            name,
            ", but ".join(f"{unit or 'no unit'} at {place}" for unit, place in places.items()),
        )
