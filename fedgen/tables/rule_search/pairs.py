"""Finds orders and ties between two columns: a site counts, and the coordinator reads the sums."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import binom

from fedgen.tables.kinds import Kind
from fedgen.tables.recodings.difference import Difference
from fedgen.tables.rule_search.evidence import FAR_MORE, TOLERANCE, beats_chance, holds
from fedgen.tables.rules.kinds import Order, Tie
from fedgen.tables.rules.kinds.base import family
from fedgen.text.dates import DAY

# A wide table is searched on fewer rows, so that the work stays near this many comparisons.
_COMPARISONS, _MIN_ROWS = 4_000_000, 300
# The shares of close rows from which a difference is worth modelling: for dates and for numbers
# that are mostly in order, and for dates in either order. Independent columns stay below 0.25.
_CLOSE_DATES, _CLOSE_NUMBERS, _CLOSE_UNORDERED = 0.3, 0.6, 0.7
_CLOSE_BY_CHANCE, _MAX_CHANCE = 0.25, 1e-7
# A date is compared with its own row's other date, and with that of this many other rows.
_STRANGERS = 24
# Columns are mostly in order if at most this share breaks it, and this share of those by chance.
_MAX_BROKEN, _MAX_BROKEN_OF_CHANCE = 0.15, 1 / 3
_MAX_ORDERS = 500
# A column has more anchors if none of them is in all its rows.
_MAX_ANCHORS, _MAX_SPARSE_ANCHORS = 3, 12
# A column with less than this share of the fullest one's cells is tied to fuller ones.
_SPARSE = 0.8
# An anchor in order with its column is preferred to one that is up to 2 ** this times as close.
_BONUS_FOR_ORDER = 2
# And in a chain the next link, since an order with the link between would bend the difference.
_BONUS_IN_CHAIN = 0.5
_ENDS = [
    *itertools.product(("start", "begin"), ("end", "stop", "finish")),
    *itertools.product(("admit", "admission"), ("discharge", "disch")),
    *(("admitted", "discharged"), ("first", "last"), ("min", "max"), ("low", "high")),
]


class PairCounts(NamedTuple):
    """Each is (columns, columns), and counts rows with both cells. Entry [i, j] is for i <= j."""

    rows: np.ndarray
    broken: np.ndarray
    equal: np.ndarray
    # The same two, with each row's i taken from another row.
    broken_by_chance: np.ndarray
    equal_by_chance: np.ndarray
    # Rows compared with another row, and those where j - i changed less than half as much as each.
    compared: np.ndarray
    close: np.ndarray
    # The sum of the binary logarithms of those changes.
    spread: np.ndarray
    # For dates, the rows whose j has a time of day, and those whose i lies on a later day than j.
    timed: np.ndarray
    broken_by_day: np.ndarray
    # For dates, the rows whose i lies nearer to their own j than to that of any stranger.
    nearest: np.ndarray


def count_pairs(numbers: np.ndarray, is_date: np.ndarray) -> np.ndarray:
    """`numbers` is (rows, columns), in random order. The result stacks a `PairCounts`."""
    width = numbers.shape[1]
    counts = np.zeros((len(PairCounts._fields), width, width), np.int64)
    limit = max(_MIN_ROWS, _COMPARISONS // max(1, width) ** 2)
    for index in range(width):
        chosen = np.flatnonzero(~np.isnan(numbers[:, index]))[:limit]
        rows = numbers[chosen]
        others = np.roll(rows, 1, axis=0) if len(rows) > 1 else rows * np.nan
        of_column, shuffled, change = rows[:, [index]], others[:, [index]], rows - others
        wobble = abs(change - (of_column - shuffled))
        is_close = 2 * wobble < np.minimum(abs(change), abs(of_column - shuffled))
        flags = (
            *(
                ~np.isnan(rows),
                of_column > rows,
                of_column == rows,
                shuffled > rows,
                shuffled == rows,
            ),
            *(~np.isnan(change), is_close, np.frexp(np.nan_to_num(1 + 1000 * wobble))[1]),
        )
        counts[: len(flags), index] = [flag.sum(axis=0) for flag in flags]
        if is_date[index]:
            dates = rows[:, is_date]
            by_day = dates % DAY > 0, of_column - of_column % DAY > dates
            counts[-3:-1, index, is_date] = [flag.sum(axis=0) for flag in by_day]
    for index in np.flatnonzero(is_date).tolist():
        cells = numbers[:, index]
        if len(strangers := cells[~np.isnan(cells)]) > _STRANGERS:
            dates = numbers[~np.isnan(cells)][:, is_date]
            counts[-1, is_date, index] = _nearest(dates, strangers, limit)
    return counts


def _nearest(dates: np.ndarray, moments: np.ndarray, limit: int) -> list[int]:
    counts = []
    for cells in dates.T:
        rows = np.flatnonzero(~np.isnan(cells))[:limit]
        others = moments[(rows[:, None] + np.arange(1, _STRANGERS + 1)) % len(moments)]
        gaps = abs(others - cells[rows, None]).min(axis=1)
        counts.append(int((abs(moments[rows] - cells[rows]) < gaps).sum()))
    return counts


class Pairs:
    """What the sums say about each two of these columns."""

    def __init__(self, counts: PairCounts, kinds: Mapping[str, Kind], given: Collection[str]):
        self._names, self._kinds = list(kinds), kinds
        self._is_given = np.array([name in given for name in kinds], bool)
        families = np.array([family(kind) for kind in kinds.values()])
        self._is_date = np.array([kind.is_date for kind in kinds.values()], bool)
        self._alike = (families[:, None] == families) & ~np.eye(len(kinds), dtype=bool)
        self._alike &= ~(self._is_given[:, None] & self._is_given)
        self._is_timed = counts.timed.diagonal() > 0
        # A date without a time stands for its whole day, if that is what keeps the order.
        self._by_day = self._is_timed[:, None] & self._is_date & ~self._is_timed
        self._by_day &= holds(counts.broken_by_day, counts.rows) & ~holds(
            counts.broken, counts.rows
        )
        broken = np.where(self._by_day, counts.broken_by_day, counts.broken)
        self._counts = counts = counts._replace(broken=broken)
        self._is_kept = self._alike & holds(counts.broken, counts.rows) & (counts.rows > 0)
        # Counted from the rows of the sparser column, where more rows have both cells.
        is_own = counts.compared >= counts.compared.T
        compared, close = (np.where(is_own, c, c.T) for c in (counts.compared, counts.close))
        least = np.where([kind.is_numeric for kind in kinds.values()], _CLOSE_NUMBERS, _CLOSE_DATES)
        self._are_close = close >= least * compared.clip(min=1)
        are_near = _stands_out(close, compared, _CLOSE_UNORDERED, _CLOSE_BY_CHANCE)
        are_near |= _stands_out(counts.nearest, counts.rows, 0.5, 1 / (_STRANGERS + 1))
        self._are_near = self._alike & self._is_date & (are_near | are_near.T)

    def orders(self, computed: Collection[str]) -> list[Order]:
        counts = self._counts
        is_full = (counts.rows == counts.rows.diagonal()[:, None]).all(axis=0)
        is_full &= np.array([name not in computed for name in self._names], bool)
        is_strict = (counts.equal == 0) & beats_chance(0, counts.equal_by_chance) & ~self._by_day
        # a <= c goes without saying, if a <= b <= c and b is never empty and never computed.
        found = self._in_order()
        links = found & ~self._by_day
        direct = np.argwhere(found & ~(links[:, is_full] @ links[is_full]))[:_MAX_ORDERS]
        return [
            Order(self._names[i], self._names[j], bool(is_strict[i, j]), bool(self._by_day[i, j]))
            for i, j in direct
        ]

    def _in_order(self) -> np.ndarray:
        rows, broken, chance = self._counts.rows, self._counts.broken, self._counts.broken_by_chance
        # Ranges that hardly overlap, as those of age and income, are in order by chance.
        is_evident = beats_chance(broken, chance) & (self._is_date | (chance >= TOLERANCE * rows))
        is_evident |= _named_in_order(self._names) & (broken == 0) & (rows >= FAR_MORE)
        return self._is_kept & ~self._is_kept.T & (is_evident | self._are_near)

    def ties(
        self, declared: Sequence[Order | Tie], *, find: bool, outside: Collection[str] = ()
    ) -> list[Tie]:
        """The differences to model. Each column's best anchor comes first.

        `outside` columns are of other rows. They yield to an anchor of the row's own that is in
        order, since a stop that is tied to the last row's stop would often precede its own start.
        """
        counts, index = self._counts, self._names.index
        ordered, forced = (np.zeros_like(self._alike) for _ in range(2))
        for rule in declared:
            (forced if isinstance(rule, Tie) else ordered)[tuple(map(index, rule.columns))] = True
        if find:
            is_mostly = self._alike & (counts.broken <= _MAX_BROKEN * counts.rows)
            is_mostly &= beats_chance(0, counts.broken_by_chance)
            is_mostly &= counts.broken <= _MAX_BROKEN_OF_CHANCE * counts.broken_by_chance
            ordered |= self._in_order() | (is_mostly & ~is_mostly.T)
        linked = ordered & (self._are_close | self._are_near) | self._are_near & find
        adjoins = ordered & ~(ordered @ ordered)
        linked, ordered = linked | linked.T, ordered | ordered.T

        filled = counts.rows.diagonal()
        is_sparse = filled < _SPARSE * (linked * filled).max(axis=1, initial=0)
        earlier = (linked & (counts.broken > counts.broken.T)).sum(axis=1)
        rank = np.argsort(np.lexsort([earlier, is_sparse, ~self._is_given]))
        compared = counts.compared + counts.compared.T
        spread = (counts.spread + counts.spread.T) / compared.clip(min=1)
        spread = np.where(compared > 0, spread, np.inf) - _BONUS_FOR_ORDER * ordered
        spread -= _BONUS_IN_CHAIN * (adjoins | adjoins.T)
        ties, is_outside = [], np.array([name in outside for name in self._names], bool)
        for column in np.flatnonzero(~self._is_given).tolist():
            is_anchor = linked[:, column] & (rank < rank[column]) | forced[:, column]
            yields = is_outside & (is_anchor & ordered[:, column] & ~is_outside).any()
            best_first = np.lexsort([spread[:, column], yields, ~forced[:, column]])
            anchors = best_first[is_anchor[best_first]].tolist()
            useful = self._useful(column, anchors, forced[:, column])
            ties += [Tie(self._names[anchor], self._names[column]) for anchor in useful]
        return ties

    def _useful(self, column: int, anchors: list[int], forced: np.ndarray) -> list[int]:
        """A row goes by the first anchor that it has, and one that has none could land anywhere."""
        rows = self._counts.rows[column]
        if (most := rows[anchors].max(initial=0)) < rows[column]:
            fullest = sorted(anchors, key=lambda a: (not forced[a], -rows[a]))
            return [a for a in anchors if a in fullest[:_MAX_SPARSE_ANCHORS]]
        last = next((place for place, a in enumerate(anchors) if rows[a] == most), 0)
        chosen = {*anchors[: min(last, _MAX_ANCHORS - 1)], *anchors[last : last + 1]}
        return [a for a in anchors if a in chosen or forced[a]]

    def difference(self, column: str, anchors: Sequence[str]) -> Difference:
        position, others = self._names.index(column), [self._names.index(name) for name in anchors]
        is_day = self._is_date[position] and not self._is_timed[position]
        return Difference(
            column=column,
            anchors=tuple(anchors),
            side=self._side(position, others),
            is_duration=not self._kinds[column].is_numeric,
            by_day=bool(is_day and self._is_timed[others].any()),
        )

    def _side(self, position: int, others: list[int]) -> Literal[-1, 0, 1]:
        if self._is_kept[others, position].all():
            return 1
        return -1 if (self._is_kept & ~self._by_day)[position, others].all() else 0


def _named_in_order(names: list[str]) -> np.ndarray:
    """Headers such as `admit_offset` and `discharge_offset`, which need no further evidence."""
    keys = [name.casefold() for name in names]
    later = [{key.replace(*ends) for ends in _ENDS if ends[0] in key} for key in keys]
    return np.array([[key in other for key in keys] for other in later], bool).reshape(
        2 * [len(keys)]
    )


def _stands_out(hits: np.ndarray, trials: np.ndarray, least: float, chance: float) -> np.ndarray:
    stands_out = (hits >= least * trials) & (trials > 0)
    stands_out[stands_out] = (
        binom.sf(hits[stands_out] - 1, trials[stands_out], chance) < _MAX_CHANCE
    )
    return stands_out
