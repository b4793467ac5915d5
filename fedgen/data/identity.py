"""What a site knows of who a person is. It names columns, and no value."""

import secrets
from collections.abc import Iterable

import numpy as np

from fedgen.config.settings import Section
from fedgen.data.rows import Rows
from fedgen.errors import FedgenError


class Identity(Section):
    # False where each row only may be another person.
    is_known: bool = False
    # The column whose value is the person, if there is one.
    column: str | None = None
    # Columns of data whose values repeat as people's do. Codes do too, but several sites have them.
    doubts: tuple[str, ...] = ()
    # Withheld columns that are data after all, if several sites have their values.
    possible_codes: tuple[str, ...] = ()

    def in_words(self) -> str:
        if self.column is not None and self.is_known:
            return f"Rows with one {self.column!r} are one person's."
        if self.is_known:
            return "Each row is another person."
        return (
            "Nothing says who a person is. Name that column as `person` in the site's dictionary, "
            "or put `one_row_per_person: true` there."
        )


class UnknownPerson(FedgenError):
    def __init__(self, columns: Iterable[str], sign: str) -> None:
        names = list(columns)
        super().__init__(
            f"Nothing says who a person is, and each value of {', '.join(map(repr, names))} may be "
            f"one person's: {sign}. If the rows with one value are one person's, set "
            f"data.person={names[0]}, or name a better column. If no person has two rows, set "
            "data.one_row_per_person=true. A site can also say either in its dictionary."
        )


def identity_of(rows: Rows) -> Identity:
    return getattr(rows, "identity", Identity())


def people_of(rows: Rows) -> np.ndarray:
    """Each row's person, numbered from 0 in the order of their first rows."""
    people = getattr(rows, "people", None)
    if people is None:
        return np.arange(len(rows))
    _, first_rows, person = np.unique(people, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[person]


def first_rows(people: np.ndarray) -> np.ndarray:
    """One row of each person."""
    return np.unique(people, return_index=True)[1]


def any_row_of_each(people: np.ndarray) -> np.ndarray:
    """One row of each person, by a draw that no seed tells, as differential privacy needs."""
    shuffled = np.argsort(np.frombuffer(secrets.token_bytes(8 * len(people)), np.uint64))
    return np.sort(shuffled[first_rows(people[shuffled])])
