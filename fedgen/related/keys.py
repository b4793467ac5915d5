"""Finds the foreign keys between a site's tables."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from fedgen.databases.definition import Definition
from fedgen.errors import FedgenError
from fedgen.related.layout import Layout, Link, Lookup, listed_key
from fedgen.related.roles import VOCABULARY_LINKS, often_named
from fedgen.tables.keys.links import MOSTLY
from fedgen.tables.kinds import ID
from fedgen.tables.read import Table, column_key
from fedgen.tables.read.keys import form_of, links_within
from fedgen.text.identifiers import header_marks_identifier, header_words
from fedgen.text.output import each

# A `row_id` numbers each table's own rows.
_KEY_HEADER = re.compile(r"(?!row ?(id|no|num|number)$).+(id|key| code| no| nr|nbr| num|number)")
_LEADING_ZEROS = r"^0+(?=\d+$)"
# A key with this share of distinct values was meant to be unique.
_NEARLY_UNIQUE = 0.9

# A table, and some of its columns.
Columns = tuple[str, tuple[str, ...]]
# One key is asked for many times, and a table never changes.
_texts = WeakKeyDictionary[Table, dict[str, pd.Series]]()


def key_cells(table: Table, *columns: str) -> pd.Series:
    """As text, so that a key matches however each table's reader took it. Empty if any part is."""
    known = _texts.setdefault(table, {})
    for column in {*columns} - known.keys():
        known[column] = table.as_kinds({column: ID}).frame[column]
    return joined_cells([known[column] for column in columns])


def joined_cells(parts: Sequence[pd.Series]) -> pd.Series:
    """A key of several columns as one text."""
    first, *others = parts
    return first.astype(object).str.cat(others, sep="\x1f") if others else first


def parent_rows(tables: Mapping[str, Table], link: Link) -> np.ndarray:
    """For each row, the row of the parent table that its key names, or -1."""
    pairs = [
        _written_alike(key_cells(tables[link.parent], above), key_cells(tables[link.table], column))
        for column, above in zip(link.columns, link.parent_columns, strict=True)
    ]
    keys, child_keys = (joined_cells(parts) for parts in zip(*pairs, strict=True))
    keys = keys.dropna().drop_duplicates()
    found = pd.Index(keys, dtype=object).get_indexer(child_keys)
    return np.append(keys.index.to_numpy(np.int64), -1)[found]


def entry_rows(tables: Mapping[str, Table], link: Lookup) -> np.ndarray:
    """For each row, its entry in the lookup, or -1."""
    rows = np.arange(len(tables[link.table]))
    for step in link.path or (link,):
        rows = np.append(parent_rows(tables, step), -1)[rows]
    return rows


def _written_alike(keys: pd.Series, child_keys: pd.Series) -> tuple[pd.Series, pd.Series]:
    """A spreadsheet, or a column of integers, may have turned 007 into 7 in one of the tables."""
    if child_keys.drop_duplicates().dropna().isin(keys).all():
        return keys, child_keys
    bare_keys, bare = map(_without_zeros, (keys, child_keys))
    had_none = bare_keys.dropna().equals(keys.dropna()) or bare.dropna().equals(child_keys.dropna())
    if had_none and bare_keys.nunique() == keys.nunique():
        return bare_keys, bare
    return keys, child_keys


def _without_zeros(keys: pd.Series) -> pd.Series:
    return each(keys, lambda key: re.sub(_LEADING_ZEROS, "", key))


def is_filled(tables: Mapping[str, Table], link: Link) -> np.ndarray:
    return key_cells(tables[link.table], *link.columns).notna().to_numpy()


def repeats_in(table: Table, columns: Sequence[str]) -> int:
    """The rows that equal an earlier one in these columns."""
    return int(key_cells(table, *columns).dropna().duplicated().sum())


def find_links(
    tables: Mapping[str, Table],
    declared: Mapping[str, str | None],
    definitions: Mapping[str, Definition] = {},
) -> list[Link]:
    """`declared` is `data.keys`, in which null says that a column is no foreign key.

    It overrules a database's `definitions`. Only what neither of them settles is guessed.
    """
    stated, links = stated_links(tables, declared, definitions)
    # A declared key may run the other way than its namesakes would.
    taken = {(table, columns[-1]) for table, columns in stated}
    taken |= {(link.parent, link.parent_column) for link in links if not link.leading}

    def undecided(guessed: Iterable[Link]) -> list[Link]:
        used = taken | {(link.table, link.column) for link in links}
        return [
            link
            for link in guessed
            if (link.table, link.column) not in used
            and not definitions.get(link.table, Definition()).foreign_keys
        ]

    found = undecided(_namesakes(tables))
    # A date of birth may be unique too, and copied to other tables. Beside a key, it is data.
    sure = [link for link in found if is_key_header(link.column)]
    keyed = {link.parent for link in (*links, *sure)}
    links += [link for link in found if link in sure or link.parent not in keyed]
    links += undecided(_within_tables(tables))
    links += undecided(_named_after_keys(tables))
    links += undecided(_of_two_columns(tables, links))
    check_unique(tables, links)
    return links


def stated_links(
    tables: Mapping[str, Table],
    declared: Mapping[str, str | None],
    definitions: Mapping[str, Definition],
) -> tuple[set[Columns], list[Link]]:
    """Returns the columns that `declared` settles, and its links with those of the database."""
    stated = {_columns(tables, child): parent for child, parent in declared.items()}
    links = [_link(child, _columns(tables, parent)) for child, parent in stated.items() if parent]
    links += [k for k in _of_database(tables, definitions) if (k.table, k.columns) not in stated]
    return {*stated}, links


def check_unique(tables: Mapping[str, Table], links: Iterable[Link]) -> None:
    for parent, columns in dict.fromkeys((link.parent, link.parent_columns) for link in links):
        if repeats := repeats_in(tables[parent], columns):
            raise FedgenError(
                f"{parent}.{listed_key(columns)} is a key, but {repeats:,} of its rows repeat "
                f"another's value. Remove the duplicates from {tables[parent].origin}, or correct "
                "data.keys."
            )


def with_key_forms(tables: Mapping[str, Table], layout: Layout) -> Layout:
    forms = {
        name: {
            key: form_of(tables[name], key, layout.definition(name).rooms.get(key))
            for key in sorted(layout.keys(name) - layout.foreign_keys(name))
        }
        for name in layout.tree
    }
    return layout.changed(forms=forms)


def kept_columns(table: Table, columns: Iterable[str]) -> tuple[str, ...]:
    """The table's headers for a database's columns, or none if one of them is dropped."""
    kept = {column_key(name): name for name, kind in table.kinds.items() if not kind.is_dropped}
    keys = list(map(column_key, columns))
    return tuple(kept[key] for key in keys) if kept.keys() >= {*keys} else ()


def _of_database(
    tables: Mapping[str, Table], definitions: Mapping[str, Definition]
) -> Iterator[Link]:
    for name, definition in definitions.items():
        for key in (key for key in definition.foreign_keys if key.parent in tables):
            columns = kept_columns(tables[name], key.columns)
            parent_columns = kept_columns(tables[key.parent], key.parent_columns)
            if columns and parent_columns:
                yield _link((name, columns), (key.parent, parent_columns))


def _within_tables(tables: Mapping[str, Table]) -> Iterator[Link]:
    for name, table in tables.items():
        for column, key in links_within(table):
            yield Link(table=name, column=column, parent=name, parent_column=key)


def _named_after_keys(tables: Mapping[str, Table]) -> list[Link]:
    """Such as `origin_airport_id`, where another table has the key `airport_id`.

    Most of its codes must be there, unless so many columns name that table that it is a vocabulary.
    """
    named = list(_with_fitting_names(tables))
    matching = [link for link in named if _matching(tables, link) > 0.5]
    vocabularies = often_named(matching)
    return [
        link
        for link in named
        if link in matching or (link.parent in vocabularies and is_filled(tables, link).any())
    ]


def _with_fitting_names(tables: Mapping[str, Table]) -> Iterator[Link]:
    for name, parent in permutations(tables, 2):
        for key in filter(is_key_header, tables[parent].kinds):
            words = header_words(key)
            # A table's own key is named after it, and its copies in other tables are not.
            if " " not in words or not is_named_after(key, parent):
                continue
            for column, kind in tables[name].kinds.items():
                if header_words(column).endswith(f" {words}") and not kind.is_dropped:
                    link = Link(table=name, column=column, parent=parent, parent_column=key)
                    if not repeats_in(tables[parent], [key]):
                        yield link


def _of_two_columns(tables: Mapping[str, Table], links: Sequence[Link]) -> Iterator[Link]:
    """Such as a patient and a visit's number, in two tables that both belong to patients."""
    times = Counter((link.table, link.parent) for link in links)
    shared = {parent for (_, parent), count in times.items() if count >= VOCABULARY_LINKS}
    to_owners = [link for link in links if not link.leading and link.parent not in shared]
    for first, second in permutations(to_owners, 2):
        name, parent = first.table, second.table
        is_same_key = (first.parent, first.parent_column) == (second.parent, second.parent_column)
        if not is_same_key or len({name, parent, first.parent}) < 3:
            continue
        linked = {link.column for link in links if link.table == parent}
        for key in (key for key in tables[parent].kinds if key not in linked):
            columns = kept_columns(tables[name], [first.column, key])
            keys = (second.column, key)
            if not columns or not kept_columns(tables[parent], keys):
                continue
            # Two lists that are each numbered from 1 match too, but neither repeats a number.
            is_likely = is_named_after(key, parent) and not is_named_after(key, name)
            is_likely = is_likely or (is_key_header(key) and repeats_in(tables[name], columns) > 0)
            if is_likely and repeats_in(tables[parent], [key]):
                link = _link((name, columns), (parent, keys))
                if not repeats_in(tables[parent], keys) and _matching(tables, link) >= MOSTLY:
                    yield link


def is_named_after(column: str, table: str) -> bool:
    stem = re.sub("(ie|e)?s$|y$", "", table.casefold().replace("_", ""))
    return header_words(column).replace(" ", "").startswith(stem)


def _matching(tables: Mapping[str, Table], link: Link) -> float:
    """The share of the filled keys that name a parent."""
    return (parent_rows(tables, link) >= 0).sum() / max(1, is_filled(tables, link).sum())


def _namesakes(tables: Mapping[str, Table]) -> Iterator[Link]:
    """From each column to the one of its name that is unique, in another table."""
    places: dict[str, list[tuple[str, str]]] = {}
    for name, table in tables.items():
        for column, kind in table.kinds.items():
            if not kind.is_dropped and (kind.is_whole or not kind.is_numeric):
                places.setdefault(column_key(column), []).append((name, column))
    for shared in (shared for shared in places.values() if len(shared) > 1):
        cells = {place: key_cells(tables[place[0]], place[1]).dropna() for place in shared}
        is_key = _KEY_HEADER.fullmatch(header_words(shared[0][1])) is not None
        unique = [
            place for place, keys_here in cells.items() if len(keys_here) and keys_here.is_unique
        ]
        if is_key:
            # A parent with a few duplicates must not give way to a unique child with fewer rows.
            most = max((len(cells[place]) for place in unique), default=0)
            sizes = {place: keys_here.nunique() for place, keys_here in cells.items()}
            nearly = [p for p, size in sizes.items() if size > _NEARLY_UNIQUE * len(cells[p])]
            unique = [place for place in nearly if _NEARLY_UNIQUE * sizes[place] > most] or unique
        if not unique or (len(unique) > 1 and not is_key):
            continue
        # At a small site, each parent may happen to have one child.
        parent = max(
            unique,
            key=lambda p: (len(cells[p]), is_named_after(p[1], p[0]), -len(tables[p[0]].kinds)),
        )
        for place, keys_here in cells.items():
            if place != parent and (is_key or keys_here.isin(cells[parent]).mean() > 0.5):
                yield _link((place[0], place[1:]), (parent[0], parent[1:]))


def is_key_header(header: str) -> bool:
    return bool(_KEY_HEADER.fullmatch(header_words(header))) or header_marks_identifier(
        header, 0, 0
    )


def _link(child: Columns, parent: Columns) -> Link:
    if len(child[1]) != len(parent[1]):
        raise FedgenError(
            f"data.keys: {child[0]}.{listed_key(child[1])} and {parent[0]}.{listed_key(parent[1])} "
            "must have the same number of columns."
        )
    *leading, (column, key) = zip(child[1], parent[1], strict=True)
    return Link(
        table=child[0], column=column, parent=parent[0], parent_column=key, leading=tuple(leading)
    )


def _columns(tables: Mapping[str, Table], text: str) -> Columns:
    for name in sorted(tables, key=len, reverse=True):
        if text.casefold().startswith(f"{name.casefold()}."):
            rest = text[len(name) + 1 :]
            is_list = rest[:1] + rest[-1:] == "()" and not kept_columns(tables[name], [rest])
            parts = rest[1:-1].split(",") if is_list else [rest]
            return name, tuple(tables[name].column(part.strip()) for part in parts)
    raise FedgenError(
        f"data.keys: {text!r} is not TABLE.COLUMN. The tables are: {', '.join(tables)}."
    )
