"""Who a person is under `privacy=dp`. Each row's person follows from that row and the header."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fedgen.config.settings import DataSettings
from fedgen.data.identity import Identity, UnknownPerson
from fedgen.tables.kinds import ID
from fedgen.tables.person.finding import numbered, stated_person
from fedgen.tables.read.dictionary import Dictionary
from fedgen.tables.read.table import Table
from fedgen.text.cells import as_text, by_row
from fedgen.text.identifiers import (
    header_marks_identifier,
    header_names_others,
    header_names_person,
    is_one_persons,
)


def with_private_people(table: Table, data: DataSettings, dictionary: Dictionary) -> Table:
    person, keys = stated_person(table, data, dictionary), None
    if person is None and not dictionary.one_row_per_person:
        person = next(filter(header_names_person, table.kinds), None)
        keys = _personal_cells(table)
    if person is not None:
        keys = table.key_cells(person)
    kinds = with_named_identifiers(table).kinds
    if person is not None and not kinds[person].is_dropped:
        kinds[person] = ID
    is_known = bool(person) or dictionary.one_row_per_person or data.one_row_per_person
    return replace(
        table,
        kinds=kinds,
        people=None if keys is None else numbered(keys),
        identity=Identity(is_known=is_known, column=person),
    )


def with_named_identifiers(table: Table) -> Table:
    """Those that are declared, or that their headers give away."""
    assert table.cells is not None
    kinds = dict(table.kinds)
    for name in kinds:
        declared = table.cells.spec(name).kind
        if declared.is_identifier if declared else header_marks_identifier(name, 0, 0):
            kinds[name] = ID
    return replace(table, kinds=kinds)


def check_person_is_covered(exact: Table, private: Table) -> None:
    """A private site goes by headers and single cells, so it misses what only all rows show."""
    if exact.people is not None and private.people is None:
        raise UnknownPerson([str(exact.identity.column)], "it repeats, as a person's key does")


def _personal_cells(table: Table) -> pd.Series:
    """Each row's first e-mail address, social security number, account or card."""
    keys = pd.Series(np.full(len(table), None))
    for name in table.kinds:
        if not header_names_others(name):
            cells = as_text(table.raw_cells(name))
            texts = [text if is_one_persons(text) else None for text in cells.cat.categories]
            if any(texts):
                keys = keys.where(keys.notna(), by_row(cells, pd.Series(texts, dtype=object)))
    return keys
