"""Whether a table holds people or a vocabulary, by the names of its links."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from fedgen.related.layout import Link
from fedgen.text.headers import column_key
from fedgen.text.identifiers import header_marks_identifier

# A table that another names in so many columns is a vocabulary, and owns no rows.
VOCABULARY_LINKS = 3
_PEOPLE = "patient|person|customer|client|subject|member|participant|employee|student|user"
_PERSON_KEY = re.compile(rf"({_PEOPLE}).*(id|key|no|nr|nbr|num|number)")
_PERSON_TABLE = re.compile(rf"({_PEOPLE})s?|people")
_STAFF_KEY = re.compile(r"(provider|practitioner|clinician|surgeon|nurse|caregiver|staff).*(id|no)")


def often_named(links: Sequence[Link]) -> list[str]:
    """The tables that another names in many columns, as a vocabulary is. People are none."""
    times = Counter(
        (link.table, link.parent)
        for link in links
        if not link.leading and link.table != link.parent and not holds_people(link)
    )
    return sorted({parent for (_, parent), count in times.items() if count >= VOCABULARY_LINKS})


def holds_people(link: Link) -> bool:
    """Whether the lookup's key, its name or the column that refers to it says so."""
    by_table = f"{link.parent.casefold().removesuffix('s')}_id"
    return any(map(names_people, (link.parent_column, link.column, by_table)))


def names_people(header: str) -> bool:
    """A bare `id` names whatever its table holds."""
    is_identifier = column_key(header) != "id" and header_marks_identifier(header, 0, 0)
    is_named = any(key.fullmatch(column_key(header)) for key in (_PERSON_KEY, _STAFF_KEY))
    return is_named or is_identifier


def is_table_of_people(name: str, keys: Collection[str]) -> bool:
    """`keys` are the `column_key`s of its unique columns."""
    is_by_name = _PERSON_TABLE.fullmatch(name.casefold()) and "id" in keys
    return bool(is_by_name) or any(map(_PERSON_KEY.fullmatch, keys))
