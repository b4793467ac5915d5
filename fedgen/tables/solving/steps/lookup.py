"""Makes each row one of the entries of a dependency's lookup table."""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.read.expressions import evaluate
from fedgen.tables.recodings.combination import Combination
from fedgen.tables.rules.terms import Term
from fedgen.tables.solving.rows import DrawnRows, as_floats
from fedgen.tables.solving.steps.base import Step, nearest_moments
from fedgen.text.rounding import on_grid

_QUANTILES = 10_000
# An empty key has no entry if the rows too rare to be listed exceed this share of its own.
_MAX_UNLISTED = 0.1


class Entries(NamedTuple):
    """One for each key. `cells` is (entries, terms), as `as_floats` gives them."""

    cells: np.ndarray
    rows: np.ndarray
    # The rows in entries that were left out, since a commoner one has the same key.
    exceptions: float

    @classmethod
    def of(
        cls, combination: Combination, columns: Mapping[str, Column], given: Collection[str] = ()
    ) -> "Entries":
        """A `given` key may be empty, as the row before a first row is, if that fixes the cell."""
        table, rows = combination.entries(columns)
        is_usable, floats = np.ones(len(table), bool), []
        for place, term in enumerate(combination.dependency.terms):
            column = columns[term.column]
            if not term.function and isinstance(column, CategoryColumn):
                floats.append(as_floats(column, table[place]))
                is_usable &= floats[-1] != column.suppressed
            else:
                step = column.step if isinstance(column, NumberColumn) and not term.function else 0
                floats.append(on_grid(table[place].to_numpy(float, na_value=np.nan), step))
        cells = np.stack(floats, axis=1)
        is_drawn = [key.column not in given for key in combination.dependency.keys]
        is_usable &= ~np.isnan(cells[:, :-1][:, is_drawn]).any(axis=1)
        cells, rows = cells[is_usable], rows[is_usable]
        # A key whose dependent is empty in all its rows keeps that as its entry.
        is_empty = np.isnan(cells[:, -1])
        best_first = np.lexsort([-rows, is_empty])
        _, first, keys = np.unique(_hashed(cells[best_first, :-1]), True, True)
        is_other = np.isin(np.arange(len(rows)), first, invert=True) & ~is_empty[best_first]
        kept, totals = best_first[first], np.bincount(keys, rows[best_first], len(first))
        others = np.bincount(keys, rows[best_first] * is_other, len(first))
        unlisted = columns[combination.name].counts[-1]
        is_sure = (others == 0) & (unlisted <= _MAX_UNLISTED * totals)
        is_entry = is_sure | ~np.isnan(cells[kept, :-1]).any(axis=1)
        return cls(cells[kept][is_entry], totals[is_entry], others[is_entry].sum())

    def draw(self, cells: np.ndarray, places: list[int], uniforms: np.ndarray) -> np.ndarray:
        """For each row, an entry that has its cells at these places, or -1. By their counts."""
        hashes = _hashed(self.cells[:, places])
        order, wanted = np.argsort(hashes, kind="stable"), _hashed(cells[:, places])
        first, last = (np.searchsorted(hashes[order], wanted, side) for side in ("left", "right"))
        ends = np.cumsum([0, *self.rows[order]])
        drawn = np.searchsorted(ends, ends[first] + uniforms * (ends[last] - ends[first]), "right")
        return np.where(first < last, order[np.minimum(drawn, last) - 1], -1)


def _hashed(cells: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(cells), np.uint64)
    for column in np.nan_to_num(cells + 0.0, nan=np.inf).T:
        hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(np.ascontiguousarray(column))
    return hashes


class LookupStep(Step):
    def __init__(
        self,
        combination: Combination,
        columns: Mapping[str, Column],
        movable: Collection[Term],
        given: Collection[str],
    ) -> None:
        """The `movable` keys are those that no earlier step has used."""
        self._rule, self._entries = combination.rule, Entries.of(combination, columns, given)
        self._terms = *self._keys, self._dependent = combination.dependency.terms
        self._is_drawn = [t.column not in given or t == self._dependent for t in self._terms]
        self._is_about_gaps = self._dependent.function == "empty"
        self._movable = () if self._is_about_gaps else movable
        # A row keeps its earlier terms rather than its later ones. If the model drew a state
        # before a postcode, the columns between the two suit the state.
        self._trust = list(range(len(self._terms)))
        names, dependent = list(columns), columns[self._dependent.column]
        if len(self._keys) == 1 and isinstance(dependent, CategoryColumn):
            self._trust.sort(key=lambda place: names.index(self._terms[place].column))

    def apply(self, rows: DrawnRows) -> None:
        self._repair(rows, ~rows.none, self._movable)

    def deduce(self, rows: DrawnRows) -> None:
        are_known = np.all([rows.is_pinned(key) for key in self._keys], axis=0)
        self._repair(rows, are_known, ())
        rows.pin(self._dependent, are_known & self._has_entry(rows, len(self._keys)))

    def adjust_inputs(self, rows: DrawnRows) -> None:
        is_given = rows.is_pinned(self._dependent) & self._applies(rows)
        self._repair(rows, is_given, self._keys)
        for key in self._keys:
            rows.pin(key, is_given)

    def broken(self, rows: DrawnRows) -> np.ndarray:
        """A key that has no entry is let through if it was given, or only says what is empty."""
        are_given = np.all([rows.is_pinned(key) for key in self._keys], axis=0)
        may_lack = are_given | self._is_about_gaps | (not all(self._is_drawn))
        is_excused = may_lack & ~self._has_entry(rows, len(self._keys))
        return self._applies(rows) & ~self._has_entry(rows, len(self._terms)) & ~is_excused

    def _cells(self, rows: DrawnRows) -> np.ndarray:
        return np.stack([rows.term(term) for term in self._terms], axis=1)

    def _applies(self, rows: DrawnRows) -> np.ndarray:
        return ~np.isnan(self._cells(rows)[:, self._is_drawn]).any(axis=1)

    def _has_entry(self, rows: DrawnRows, terms: int) -> np.ndarray:
        known = _hashed(self._entries.cells[:, :terms])
        return np.isin(_hashed(self._cells(rows)[:, :terms]), known)

    def _repair(self, rows: DrawnRows, where: np.ndarray, movable: Collection[Term]) -> None:
        """A row that is no entry becomes the entry that keeps most of it."""
        is_open = where & self._applies(rows) & ~self._has_entry(rows, len(self._terms))
        if not is_open.any():
            return
        cells, uniforms = self._cells(rows), rows.uniforms(self._rule)
        may_change = (*movable, self._dependent)
        is_held = np.stack([rows.is_pinned(t) | (t not in may_change) for t in self._terms], axis=1)
        for place, key in enumerate(self._keys):
            if not key.function and isinstance(rows.columns[key.column], NumberColumn):
                nearest = _nearest(cells[:, place], self._entries.cells[:, place])
                cells[:, place] = np.where(is_held[:, place], cells[:, place], nearest)
        chosen = np.full(len(cells), -1)
        for flags in itertools.product([True, False], repeat=len(self._terms)):
            kept = list(itertools.compress(self._trust, flags))
            is_tried = is_open & (chosen < 0) & ~np.delete(is_held, kept, axis=1).any(axis=1)
            chosen[is_tried] = self._entries.draw(cells[is_tried], kept, uniforms[is_tried])
        for place, term in enumerate(self._terms):
            wanted = self._entries.cells[chosen, place]
            _put(
                rows, term, (chosen >= 0) & ~is_held[:, place] & (wanted != rows.term(term)), wanted
            )


def _nearest(numbers: np.ndarray, known: np.ndarray) -> np.ndarray:
    known = np.unique(known)
    return known[np.searchsorted((known[1:] + known[:-1]) / 2, numbers)]


def _put(rows: DrawnRows, term: Term, where: np.ndarray, wanted: np.ndarray) -> None:
    if term.function == "empty":
        wanted = np.where(wanted, np.nan, rows.filled(term.column))
    elif term.cuts:
        wanted = _into_band(rows, term, np.where(where, wanted, 0).astype(int))
    elif term.function:
        parts, wanted = wanted[where], rows[term.column].copy()

        def fits(tried: np.ndarray, places: np.ndarray) -> np.ndarray:
            return evaluate(str(term), lambda name: tried) == parts[places]

        wanted[where] = nearest_moments(wanted[where], term.function == "hour", fits)
    rows.put(term.column, where, wanted)


def _into_band(rows: DrawnRows, term: Term, bands: np.ndarray) -> np.ndarray:
    """Numbers drawn from the column's own counts, each within its band."""
    column, cuts = rows.number_column(term.column), np.array(term.cuts)
    ends = np.cumsum([0, *column.counts[: column.missing]])
    shares = np.linspace(0, 1, _QUANTILES, endpoint=False)
    values = np.sort(column.numbers(np.interp(shares * ends[-1], ends, np.arange(len(ends)))))
    starts = np.searchsorted(values, [-np.inf, *cuts, np.inf])
    first, last = starts[bands], starts[bands + 1]
    places = first + (rows.uniforms(str(term)) * (last - first)).astype(int)
    return values[places.clip(max=_QUANTILES - 1)]
