"""Finds a table's own keys, the columns that name other rows by them, and their forms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgen.tables.keys.forms import Form
from fedgen.tables.keys.links import Rise, find_rise, names_rows
from fedgen.tables.kinds import ID
from fedgen.tables.read.table import Table
from fedgen.text.cells import spelled
from fedgen.text.headers import column_key
from fedgen.text.identifiers import header_words
from fedgen.text.numbers import as_numbers

_KEY_HEADER = re.compile(r".*(id|key)")
_PLAIN_WORD = re.compile(r".*\b(\w*(paid|acid|lipid|oid|fluid|valid)|liquid|solid|bid|mid|grid)")
# In fewer rows, the values of a measurement may well all differ.
_ENOUGH_ROWS = 30
# The rows that a column is tried on, before all of them.
_FIRST_ROWS = 200


def with_keys(table: Table) -> Table:
    """Keys such as `pid`, and links to a key, are identifiers whatever they look like."""
    keys = [name for name in table.kinds if _is_undeclared(table, name) and _is_key(table, name)]
    table = as_identifiers(table, keys)
    links = [name for name, _ in links_within(table) if _is_undeclared(table, name)]
    return as_identifiers(table, links)


def as_identifiers(table: Table, names: list[str]) -> Table:
    if not names:
        return table
    kinds = dict.fromkeys(names, ID)
    frame = table.frame.assign(**table.as_kinds(kinds).frame)
    return replace(table, frame=frame, kinds=table.kinds | kinds)


def links_within(table: Table) -> Iterator[tuple[str, str]]:
    """Each column that names other rows, with the key by which it does."""
    keys = {
        name: pd.Index(cells)
        for name, cells in table.frame.items()
        if table.kinds[name].is_identifier and cells.notna().all() and cells.is_unique
    }
    for name, kind in table.kinds.items() if keys else ():
        if name in keys or not (kind.is_whole or kind.is_text):
            continue
        first = table.frame[name].dropna()[:_FIRST_ROWS].map(spelled)
        for key, values in keys.items():
            is_likely = 2 * (values.get_indexer(first) >= 0).sum() > len(first)
            if is_likely and names_rows(name, table.key_cells(name), key, table.frame[key]):
                yield name, key
                break


def rise_of(table: Table, column: str, key: str) -> Rise | None:
    keys = table.key_cells(key).drop_duplicates().dropna()
    linked = np.append(keys.index, -1)[pd.Index(keys).get_indexer(table.key_cells(column))]
    ordered = (name for name, kind in table.kinds.items() if kind.is_ordered)
    return find_rise({name: as_numbers(table.frame[name]) for name in ordered}, linked)


def form_of(table: Table, name: str, length: int | None = None) -> Form:
    is_text = (table.dtypes.get(name) or "").startswith(("object", "str", "category"))
    return Form.of(table.key_cells(name), is_stored_as_text=is_text).within(length)


def with_forms(table: Table, lengths: Mapping[str, int] = {}, *, has_links: bool = False) -> Table:
    """Notes the form of each identifier, which its placeholders will have."""
    forms = {
        name: form_of(table, name, lengths.get(name))
        for name, kind in table.kinds.items()
        if kind.is_identifier or (name == table.identity.column and not kind.is_dropped)
    }
    for name, key in links_within(table) if has_links else ():
        if name in forms and name != table.identity.column:
            link = {"key": key, "rise": rise_of(table, name, key)}
            forms[name] = forms[key].model_copy(update=link)
    others = {k: form for k, form in table.forms.items() if k not in map(column_key, forms)}
    texts = {column_key(name): form.text for name, form in forms.items() if form.text}
    return replace(table, forms=others | texts)


def _is_undeclared(table: Table, name: str) -> bool:
    return table.cells is None or not table.cells.spec(name).read_as


def _is_key(table: Table, name: str) -> bool:
    words, cells = header_words(name), table.frame[name]
    if not table.kinds[name].is_whole or _PLAIN_WORD.fullmatch(words):
        return False
    return bool(_KEY_HEADER.fullmatch(words)) and _ENOUGH_ROWS <= len(cells) == cells.nunique()
