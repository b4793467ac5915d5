"""Settles who a person is, from what the site and the run say, and else from the rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgen.config.settings import DataSettings
from fedgen.data.identity import Identity
from fedgen.errors import Refusal
from fedgen.tables.kinds import ID
from fedgen.tables.person.signature import signature
from fedgen.tables.person.signs import FEW_VALUES, ONE_PERSONS_SHARE, Repeats
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.read.table import Table
from fedgen.text.headers import column_key
from fedgen.text.identifiers import (
    are_personal,
    header_names_event,
    header_names_others,
    header_names_person,
    header_names_thing,
    may_be_codes,
)

# An identifier repeats if so many of its rows have another's value. Fewer are slips.
_MIN_REPEATS = 0.02
# Text with more values than this may name people although it fixes no other column.
_MANY_TEXTS = 50
# Numbers may name people if this share of the rows have one that repeats.
_REPEATED_NUMBERS = 0.25
# Numbers are a counter if their range is at most this many times their number.
_COUNTER_SPAN = 3
# An identifier of few values with more rows each than this is a ward's or a site's.
_ROWS_OF_A_PLACE = 20


def with_people(table: Table, data: DataSettings, dictionary: Dictionary) -> Table:
    """The site's statement comes first. A run's cannot undo what the rows show."""
    repeats = Repeats(table)
    possible_codes = _possible_codes(table, repeats, data, dictionary)
    stated = stated_person(table, data, dictionary)
    named = guessed = None
    if not (dictionary.person or dictionary.one_row_per_person):
        named = _named_person(table, possible_codes)
        if not (named or stated or data.one_row_per_person):
            guessed = _repeating_identifier(table, possible_codes)
    # Of two, the one with fewer values never counts a person twice.
    keys = [name for name in (stated, named, guessed) if name is not None]
    person = min(keys, key=lambda name: table.key_cells(name).nunique(), default=None)
    is_known = bool(person) or dictionary.one_row_per_person or data.one_row_per_person
    doubts = () if is_known else _doubts(table, repeats, data.min_count)
    if guessed is not None:
        is_known, doubts = _check_guess(table, guessed, data.min_count)
    identity = Identity(
        is_known=is_known, column=person, doubts=doubts, possible_codes=possible_codes
    )
    signatures = {column_key(name): code_signature(table, name) for name in possible_codes}
    return replace(
        table,
        kinds=table.kinds | dict.fromkeys(possible_codes, ID),
        people=None if person is None else numbered(table.key_cells(person)),
        identity=identity,
        signatures=signatures,
    )


def code_signature(table: Table, name: str) -> np.ndarray:
    """With the columns that it fixes: each site has a patient 17, but a product has one price."""
    keys = table.key_cells(name)
    fixed = sorted(Repeats(table).fixed_by(name, 2), key=column_key)
    # Every site may number its patients from 1, and their sexes then agree often enough by chance.
    can_tell = any(table.frame[other].nunique() > FEW_VALUES for other in fixed)
    if _is_counter(keys) and not can_tell and not header_names_thing(name):
        return signature(keys[:0].to_frame())
    return signature(pd.concat([keys, table.frame[fixed]], axis=1))


def _is_counter(keys: pd.Series) -> bool:
    distinct = pd.Series(keys.dropna().unique(), dtype=object)
    numbers = distinct.str.extract(r"(\d{1,15})\D*$")[0].dropna().astype("int64")
    return len(numbers) > 0 and numbers.max() - numbers.min() < _COUNTER_SPAN * len(numbers)


def stated_person(table: Table, data: DataSettings, dictionary: Dictionary) -> str | None:
    if dictionary.person is None:
        return data.person and table.column(data.person)
    is_other = data.person and column_key(data.person) != column_key(dictionary.person)
    if is_other and data.name != "tables":
        raise Refusal(
            f"This site says that {dictionary.person!r} is the person, and a run cannot overrule "
            f"that with data.person={data.person}."
        )
    return table.column(dictionary.person)


def numbered(keys: pd.Series) -> np.ndarray | None:
    """Each row's person. A row without a key is one of its own. None if no person has two rows."""
    people, distinct = pd.factorize(keys)
    is_keyless = people < 0
    if len(distinct) + is_keyless.sum() == len(people):
        return None
    people[is_keyless] = len(distinct) + np.arange(is_keyless.sum())
    return people


def _named_person(table: Table, possible_codes: tuple[str, ...]) -> str | None:
    """Returns a column such as `patient_id`, or one of e-mail addresses or the like."""
    for name in filter(header_names_person, table.kinds):
        keys = table.key_cells(name)
        # One value at a site is more likely the site's, and a mostly empty column tells little.
        if keys.nunique() > 1 and 2 * keys.count() > len(keys):
            return name
    personal = {
        name: keys for name, keys in _identifiers(table, possible_codes) if are_personal(keys)
    }
    if repeating := [name for name, keys in personal.items() if _repeats(keys)]:
        return min(repeating, key=lambda name: personal[name].nunique())
    return next((name for name, keys in personal.items() if 2 * len(keys) > len(table)), None)


def _repeating_identifier(table: Table, possible_codes: tuple[str, ...]) -> str | None:
    """Returns the one with the fewest values."""
    values = {}
    for name, keys in _identifiers(table, possible_codes):
        distinct = keys.nunique()
        is_place = distinct <= FEW_VALUES and len(keys) > _ROWS_OF_A_PLACE * distinct
        if _repeats(keys) and not is_place and not table.kinds[name].is_dropped:
            values[name] = distinct
    return min(values, key=values.__getitem__, default=None)


def _identifiers(table: Table, possible_codes: tuple[str, ...]) -> Iterator[tuple[str, pd.Series]]:
    """Yields the withheld columns that could be a person's, with their filled cells."""
    for name, kind in table.kinds.items():
        if (kind.is_withheld or name in possible_codes) and not header_names_others(name):
            keys = table.key_cells(name).dropna()
            if keys.nunique() > 1:
                yield name, keys


def _repeats(keys: pd.Series) -> bool:
    return keys.nunique() <= (1 - _MIN_REPEATS) * len(keys) or keys.value_counts().max() >= 3


def _check_guess(table: Table, key: str, min_count: int) -> tuple[bool, tuple[str, ...]]:
    """Returns whether a repeating identifier is the person, and else the doubts that remain.

    It may be a visit's. Then a patient's columns still repeat among one row of each visit.
    """
    once = table.take(np.flatnonzero(~table.key_cells(key).duplicated()))
    repeats = Repeats(once)
    doubts = _doubts(once, repeats, min_count)
    if header_names_event(key):
        return False, doubts
    doubts = tuple(name for name in doubts if len(repeats.fixed_by(name, min_count)) > 1)
    return not doubts, doubts


def _possible_codes(
    table: Table, repeats: Repeats, data: DataSettings, dictionary: Dictionary
) -> tuple[str, ...]:
    """Undeclared identifiers such as `product_id`, whose values repeat and describe nobody."""
    specs, found = dictionary.specs_over(data.columns), []
    stated = {column_key(name) for name in (data.person, dictionary.person) if name}
    for name, kind in table.kinds.items():
        spec = specs.get(column_key(name))
        if (spec and spec.kind) or column_key(name) in stated or not kind.is_text:
            continue
        # Among a few hundred rows, the reader cannot tell an identifier by its values alone.
        is_varied = table.frame[name].nunique() > max(FEW_VALUES, table.frame[name].count() / 2)
        is_identifier = kind.is_identifier or (is_varied and repeats.fixed_by(name, 2))
        if is_identifier and may_be_codes(name, table.key_cells(name).dropna()):
            found.append(name)
    return tuple(found)


def _doubts(table: Table, repeats: Repeats, min_count: int) -> tuple[str, ...]:
    """The columns of many values of which some could leave the site, and be one person's."""
    if min_count == 1:
        return ()
    doubts = []
    for name, kind in table.kinds.items():
        is_public = table.cells is not None and table.cells.spec(name).values is not None
        is_set = kind.is_category and column_key(name) in table.forms
        if not kind.is_modelled or is_public or is_set:
            continue
        rows = table.frame[name].value_counts()
        repeated = rows[(rows >= min_count) & (rows <= ONE_PERSONS_SHARE * len(table))].sum()
        # A few amounts repeat for reasons of their own, such as a fixed fee.
        least = _REPEATED_NUMBERS * rows.sum() if kind.is_numeric else 1
        if len(rows) <= FEW_VALUES or repeated < least:
            continue
        if (kind.is_category and len(rows) > _MANY_TEXTS) or repeats.fixed_by(name, min_count):
            doubts.append(name)
    return tuple(doubts)
