"""A site looks for columns that follow from the band in which a number lies.

A weight class does so by itself. Who gets a test may go by age within each sex.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fedgen.tables.kinds import Kind
from fedgen.tables.rule_search.evidence import MIN_VARIED_ROWS
from fedgen.tables.rules.kinds import Dependency
from fedgen.tables.rules.kinds.dependency import MAX_CUTS
from fedgen.tables.rules.terms import Term, term_cells
from fedgen.text.rounding import roundest_between

_MAX_ROWS, _PROBE_ROWS = 10_000, 200
# A number with fewer values than this for each band is better served by a lookup table.
_VALUES_PER_BAND = 4
# So many columns, each with up to so many values, are tried as a second key.
_MAX_SECOND_KEYS, _MAX_GROUPS = 12, 4
# Within groups, sorting by the number must make a column change this many times less often.
_FEWER_CHANGES = 3


def propose_bands(
    frame: pd.DataFrame, kinds: Mapping[str, Kind], min_count: int
) -> Iterator[Dependency]:
    """At least `min_count` rows lie on each side of a cut, which is the roundest that fits."""
    frame, least = frame[:_MAX_ROWS], max(MIN_VARIED_ROWS, min_count)
    terms = [Term(name) for name, kind in kinds.items() if kind.is_modelled]
    terms += [Term(name, "empty") for name in kinds]
    codes = {term: _common_codes(term_cells(term, frame), least) for term in terms}
    terms = [term for term in terms if 0 < codes[term].max(initial=0) <= MAX_CUTS]
    if not terms:
        return
    cells = np.stack([codes[term] for term in terms], axis=1)
    seconds = [term for term in terms if codes[term].max() < _MAX_GROUPS][:_MAX_SECOND_KEYS]
    groupings: dict[tuple[Term, ...], np.ndarray] = {(): np.zeros(len(frame), np.int16)}
    groupings |= {(term,): codes[term] for term in seconds}
    for name in (name for name, kind in kinds.items() if kind.is_numeric):
        numbers, explained = term_cells(Term(name), frame).to_numpy(float), set[Term]()
        for keys, groups in groupings.items():
            rows, taken = np.flatnonzero(~np.isnan(numbers) & (groups >= 0)), {name}
            taken |= {key.column for key in keys}
            for place in _promising(numbers, groups, cells, rows[:_PROBE_ROWS]):
                if (term := terms[place]) in explained or term.column in taken:
                    continue
                both = rows[codes[term][rows] >= 0]
                if cuts := _cuts(
                    numbers[both], groups[both], codes[term][both], kinds[name], least
                ):
                    explained.add(term)
                    yield Dependency((Term(name, "band", cuts), *keys), term)


def _common_codes(cells: pd.Series, least: int) -> np.ndarray:
    """-1 for an empty cell and for a rare value."""
    codes = pd.factorize(cells)[0]
    is_common = np.append(np.bincount(codes[codes >= 0]) >= least, False)
    return np.where(is_common, is_common.cumsum() - 1, -1)[codes].astype(np.int16)


def _promising(
    numbers: np.ndarray, groups: np.ndarray, cells: np.ndarray, rows: np.ndarray
) -> list[int]:
    """The columns of `cells` that seldom change, once these rows are sorted by their number."""

    def changes(order: np.ndarray) -> np.ndarray:
        probe, in_one_group = cells[rows[order]], np.diff(groups[rows[order]]) == 0
        differ = (probe[1:] != probe[:-1]) & (probe[1:] >= 0) & (probe[:-1] >= 0)
        return differ[in_one_group].sum(axis=0)

    count, last_group = changes(np.lexsort([numbers[rows], groups[rows]])), groups.max()
    # Two values may take two cuts, as inside and outside a range do.
    is_few = count <= cells[rows].max(axis=0, initial=2) * (last_group + 1)
    if last_group:
        is_few &= _FEWER_CHANGES * count < changes(np.argsort(groups[rows], kind="stable"))
    return np.flatnonzero(is_few).tolist()


def _cuts(
    numbers: np.ndarray, groups: np.ndarray, codes: np.ndarray, kind: Kind, least: int
) -> tuple[float, ...]:
    """Where the code changes within a group. None, unless all such places are clear."""
    order = np.lexsort([numbers, groups])
    numbers, is_new_group = numbers[order], np.diff(groups[order]) != 0
    ends = np.flatnonzero(is_new_group | (np.diff(codes[order]) != 0))
    sizes, is_cut = np.diff([-1, *ends, len(numbers) - 1]), ~is_new_group[ends]
    below, above = numbers[ends[is_cut]], numbers[ends[is_cut] + 1]
    is_thin = np.minimum(sizes[:-1], sizes[1:])[is_cut] < least
    if len(below) > MAX_CUTS or is_thin.any() or (below >= above).any():
        return ()
    if len(np.unique(numbers)) < _VALUES_PER_BAND * (len(below) + 1):
        return ()
    step = min(1, kind.ordered.step_of(numbers, 0))
    cuts = {
        float(roundest_between(low + (step or (high - low) / 1000), high, step))
        for low, high in zip(below, above, strict=True)
    }
    return tuple(sorted(cuts))
