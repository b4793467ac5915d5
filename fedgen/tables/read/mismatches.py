"""Warnings about a column that several files, or several sites, write differently."""

from collections.abc import Mapping

from fedgen.progress import log


def warn_of_units(name: str, units: Mapping[str, str | None]) -> None:
    """`units` is by file or site. Bare numbers may be in any unit, but 0.15 may be 15%."""
    places = {unit: place for place, unit in reversed(list(units.items()))}
    if len(places.keys() - {None}) > 1 or places.keys() == {"%", None}:
        log.warning(
            "The column %r has %s. Nothing is converted, so check that they are on one scale.",
            name,
            ", but ".join(f"{unit or 'no unit'} at {place}" for unit, place in places.items()),
        )
