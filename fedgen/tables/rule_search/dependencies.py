"""Finds columns that others fix: two rows with one key should never differ in them."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.tables.kinds import Kind
from fedgen.tables.rule_search.evidence import beats_chance, holds
from fedgen.tables.rules.kinds import Dependency
from fedgen.tables.rules.terms import Term, term_cells

# The columns of which every two are tried as a key.
MAX_PAIRED = 24
_KEY_PARTS = ("weekday", "month", "hour")
# A wide table is searched on fewer rows, so that the work stays near this many comparisons.
_COMPARISONS, _MIN_PAIRS = 10_000_000, 300
# The share of rows whose key another row has too. Below it, the repeats may be duplicate rows.
_MIN_REPEATS = 0.3
_KEYS_PER_DEPENDENT, _MAX_SITE_KEYS = 3, 2


class DependencyTrials(NamedTuple):
    """Every dependency that is tried: each key with each dependent."""

    keys: list[tuple[Term, ...]]
    dependents: list[Term]

    @classmethod
    def of(cls, kinds: Mapping[str, Kind], paired: Sequence[str]) -> "DependencyTrials":
        terms = [Term(name, "empty") for name in kinds]
        terms += [Term(name) for name, kind in kinds.items() if kind.is_modelled]
        dates = [name for name, kind in kinds.items() if kind.is_date]
        parts = [Term(name, part) for name in dates for part in _KEY_PARTS]
        pairs = itertools.combinations(map(Term, paired), 2)
        return cls([*((term,) for term in (*terms, *parts)), *pairs], terms)

    def zeros(self) -> dict[str, np.ndarray]:
        """Pairs of rows with one key, those that differ, and those that would by chance.

        And for each key, the number of its values.
        """
        pairs = np.zeros((3, len(self.keys), len(self.dependents)), np.int64)
        return {"pairs": pairs, "values": np.zeros(len(self.keys), np.int64)}


def count_dependencies(grid: DependencyTrials, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """The frame's rows are in random order."""
    counts = grid.zeros()
    if not len(frame) or not grid.keys:
        return counts
    terms = dict.fromkeys(itertools.chain(*grid.keys))
    codes = {term: pd.factorize(term_cells(term, frame))[0] for term in terms}
    # A column that is the same in all rows, as most `empty(...)` are, can break nothing.
    varied = [place for place, term in enumerate(grid.dependents) if codes[term].max() > 0]
    cells = (
        np.array([codes[grid.dependents[p]] for p in varied], np.int32)
        .reshape(-1, len(frame))
        .T.copy()
    )
    limit = max(_MIN_PAIRS, _COMPARISONS // counts["pairs"][0].size)

    @cache
    def count(key: tuple[Term, ...]) -> tuple[list[np.ndarray], int]:
        # Rows far past the limit would only make the sorting slow.
        rows, partners, values = _rows_with_one_key([codes[term][: 8 * limit] for term in key])
        first, partner = cells[rows[:limit]], cells[partners[:limit]]
        stranger = np.roll(partner, 1, axis=0)
        are_filled = (first >= 0) & (partner >= 0)
        by_chance = (first >= 0) & (stranger >= 0) & (first != stranger)
        flags = are_filled, are_filled & (first != partner), by_chance
        return [flag.sum(axis=0, dtype=np.int32) for flag in flags], values

    constant = [term for term in terms if not codes[term].any()]
    for index, key in enumerate(grid.keys):
        same = tuple(constant[0] if term in constant else term for term in key)
        counts["pairs"][:, index, varied], counts["values"][index] = count(same)
    return counts


def _rows_with_one_key(codes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, int]:
    """Rows, for each the one before it with the same key, and the number of keys."""
    rows = np.flatnonzero(np.min(codes, axis=0) >= 0)
    key = np.ravel_multi_index(
        [term_codes[rows] for term_codes in codes], [term_codes.max() + 2 for term_codes in codes]
    )
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    values = len(rows) - len(repeats)
    if len(repeats) < _MIN_REPEATS * len(rows):
        repeats = repeats[:0]
    repeats = repeats[np.argsort(order[repeats + 1])]
    return rows[order[repeats + 1]], rows[order[repeats]], values


def read_dependencies(
    grid: DependencyTrials,
    counts: Mapping[str, np.ndarray],
    kinds: Mapping[str, Kind],
    outside: Collection[str],
    sites: int,
) -> Iterator[Dependency]:
    """The best first. A simple key beats a pair, text a number, and a coarse key a fine one.

    A key of the row's own beats one `outside` it, which some rows lack.
    """
    pairs, broken, chance = counts["pairs"].copy()
    places = {key: index for index, key in enumerate(grid.keys)}
    rates = np.where(pairs > 0, broken / pairs.clip(min=1), 1)
    for key, index in places.items():
        if len(key) > 1:  # Two columns must do far better than either alone.
            alone = rates[[places[term,] for term in key]].min(axis=0)
            chance[index] = np.minimum(chance[index], alone * pairs[index])

    def preference(found: Sequence[int]) -> tuple:
        index, column = found
        key, is_value = grid.keys[index], not grid.dependents[column].function
        is_number = not key[0].function and not kinds[key[0].column].is_category
        is_outside = any(term.column in outside for term in key)
        return len(key), is_value, is_outside, is_number, -column, counts["values"][index]

    taken, site_keys = Counter[Term](), _site_keys(grid, counts["values"], kinds, sites)
    is_found = holds(broken, pairs) & beats_chance(broken, chance)
    for index, column in sorted(np.argwhere(is_found).tolist(), key=preference):
        rule = Dependency(grid.keys[index], grid.dependents[column])
        if rule.dependent.column not in rule.columns[:-1]:
            taken[rule.dependent] += 1
            if taken[rule.dependent] <= _KEYS_PER_DEPENDENT:
                yield rule
                # In case the sites turn out to differ in its entries.
                yield from (
                    Dependency((key, *rule.keys), rule.dependent)
                    for key in site_keys
                    if key.column not in rule.columns
                )


def _site_keys(
    grid: DependencyTrials, values: np.ndarray, kinds: Mapping[str, Kind], sites: int
) -> list[Term]:
    """The columns with one value at each site. No site's own rows show that they are keys."""
    terms = [
        key[0]
        for key, count in zip(grid.keys, values, strict=True)
        if len(key) == 1 and not key[0].function and count == sites > 1
    ]
    return sorted(terms, key=lambda term: not kinds[term.column].is_category)[:_MAX_SITE_KEYS]
