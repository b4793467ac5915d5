"""A lookup that many columns name, such as a table of medical concepts.

A model learns only the codes. It lists the entry of each code that enough people have.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from fedgen.protocol.federation import Federation
from fedgen.related.joined import Joined
from fedgen.related.keys import entry_rows, parent_rows
from fedgen.related.layout import Layout, Link
from fedgen.tables.agree.surveys.exact import survey_of
from fedgen.tables.columns import CategoryColumn
from fedgen.tables.kinds import CATEGORY
from fedgen.tables.read import Table
from fedgen.tables.schema import TableSchema
from fedgen.tables.site_table import ColumnSelection
from fedgen.text.cells import WITHHELD, as_text
from fedgen.text.dates import is_date
from fedgen.text.identifiers import is_personal
from fedgen.text.numbers import is_number

# What the sites are asked about in place of a table, and its one column.
VOCABULARIES, _ENTRY = "[vocabularies]", "entry"
_UNLISTED = "unlisted"
CodeEntry = tuple[str | None, ...]


def entries_table(joined: Joined, allowed: Collection[str]) -> Table:
    """A row for each person and each entry that their rows name. Its cell is the whole entry."""
    layout, texts, people = joined.layout, list[str](), [np.zeros(0, np.int64)]
    for name, pairs in _named_entries(joined).items():
        if name in allowed:
            rows, places = np.unique(pairs[1], return_inverse=True)
            entries = _entries(joined.tables[name].take(rows), layout.headers[name])
            texts += np.array([json.dumps([name, *cells]) for cells in entries])[places].tolist()
            people.append(pairs[0])
    frame = pd.DataFrame({_ENTRY: pd.Series(texts, dtype=object)})
    return Table(frame, {_ENTRY: CATEGORY}, people=np.concatenate(people))


def _named_entries(joined: Joined) -> dict[str, np.ndarray]:
    """By vocabulary, (2, pairs): a person, and a row that they name directly or through another."""
    layout = joined.layout
    named = {name: np.zeros((2, 0), np.int64) for name in layout.vocabularies}

    def note(name: str, people: np.ndarray, rows: np.ndarray) -> None:
        pairs = pd.DataFrame(np.c_[named[name], np.stack([people, rows])[:, rows >= 0]].T)
        named[name] = pairs.drop_duplicates().to_numpy().T

    for table in layout.tree:
        tables = {**joined.tables, table: joined.used_rows(table)}
        for lookup in (link for link in layout.lookups if link.table == table):
            if lookup.parent in named:
                note(lookup.parent, joined.people[table], entry_rows(tables, lookup))
    for link in layout.vocabulary_links:
        people, rows = named[link.table]
        note(link.parent, people, parent_rows(joined.tables, link)[rows])
    return named


def _entries(table: Table, header: Sequence[str]) -> Iterator[CodeEntry]:
    columns = (as_text(table.raw_cells(table.column(name))).astype(object) for name in header)
    for cells in zip(*columns, strict=True):
        yield tuple(None if pd.isna(c) else WITHHELD if is_personal(c) else c for c in cells)


def agree_entries(
    federation: Federation, layout: Layout, tables: Mapping[str, TableSchema]
) -> dict[str, tuple[CodeEntry, ...]]:
    """Where sites differ in an entry, that of most people wins."""
    if not layout.vocabularies:
        return {}
    selection = ColumnSelection(kinds={_ENTRY: CATEGORY})
    answers = survey_of(federation, selection).frequent_values()[_ENTRY].answers
    people = sum((Counter(dict(answer.frequent)) for answer in answers), Counter())
    found: dict[str, list[CodeEntry]] = {name: [] for name in layout.vocabularies}
    for text, _ in sorted(people.items(), key=lambda pair: (-pair[1], pair[0])):
        name, *cells = json.loads(str(text))
        found[name].append(tuple(cells))
    for lookup in (link for link in layout.lookups if link.parent in found):
        if isinstance(column := tables[lookup.table].by_name[lookup.column], CategoryColumn):
            found[lookup.parent] += _blank_entries(layout, lookup, column.values, found)
    for link in layout.vocabulary_links:
        place = layout.headers[link.table].index(link.column)
        codes = [entry[place] for entry in found[link.table]]
        found[link.parent] += _blank_entries(layout, link, codes, found)
    return {name: tuple(entries) for name, entries in found.items()}


def _blank_entries(
    layout: Layout, link: Link, codes: Collection[str | None], found: Mapping[str, list[CodeEntry]]
) -> list[CodeEntry]:
    """For the codes that the real vocabulary lacks, so that no synthetic link dangles."""
    header = layout.headers[link.parent]
    listed = {entry[header.index(link.parent_column)] for entry in found[link.parent]}
    return [
        tuple(code if name == link.parent_column else None for name in header)
        for code in dict.fromkeys(codes)
        if code is not None and code not in listed
    ]


def _completed(layout: Layout, name: str, entries: Sequence[CodeEntry]) -> list[CodeEntry]:
    """Fills the blank entries in each column that all others have, since a database may need it."""
    listed = [entry for entry in entries if sum(cell is not None for cell in entry) > 1]
    links = {link.column for link in layout.vocabulary_links if link.table == name}
    fillers: list[str | None] = []
    for place, header in enumerate(layout.headers[name]):
        cells = Counter(entry[place] for entry in listed)
        texts = [text for text in cells if text is not None]
        if not texts or None in cells:
            fillers.append(None)
        elif header in links or all(map(is_number, texts)) or all(map(is_date, texts)):
            fillers.append(cells.most_common(1)[0][0])
        else:
            fillers.append(_UNLISTED[: max(map(len, texts))])
    return [
        tuple(filler if cell is None else cell for cell, filler in zip(entry, fillers, strict=True))
        for entry in entries
    ]


def vocabulary_columns(
    layout: Layout, name: str, entries: Sequence[CodeEntry]
) -> list[CategoryColumn]:
    return _columns_of(layout, name, _completed(layout, name, entries))


def _columns_of(layout: Layout, name: str, entries: Sequence[CodeEntry]) -> list[CategoryColumn]:
    columns = []
    for place, header in enumerate(layout.headers[name]):
        rows = Counter(entry[place] for entry in entries)
        empty, dtype = rows.pop(None, 0 if entries else 1), layout.vocabularies[name].get(header)
        values, counts = tuple(map(str, rows)), (*rows.values(), empty, 0)
        columns.append(CategoryColumn(name=header, values=values, counts=counts, dtype=dtype))
    return columns


def vocabulary_frame(layout: Layout, name: str, entries: Sequence[CodeEntry]) -> pd.DataFrame:
    entries = _completed(layout, name, entries)
    cells = np.array(entries, object).reshape(len(entries), len(layout.headers[name])).T
    columns = zip(_columns_of(layout, name, entries), cells, strict=True)
    return pd.DataFrame({column.name: column.written(texts) for column, texts in columns})
