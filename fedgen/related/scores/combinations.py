"""Compares which values go together between a row and its context, in groups however small.

A pair of columns can be right in nearly all rows, and yet give the dead a later visit, or take a
rare admission's own diagnosis away.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from fedgen.related.summary import Summary
from fedgen.report.verdict import Fault, percent

# The chance of a false alarm in a whole table.
_RISK = 0.001
# A combination counts if its share is this many times higher on one side.
_RATIO = 1.75


def lost_combinations(real: Summary, fake: Summary, table: str, min_count: int) -> Iterator[Fault]:
    """Of each pair of columns, the combination that is surest to be off."""
    layout, sides = real.schema.layout, [side.table(table) for side in (real, fake)]
    people = [side.joined.people[table] for side in (real, fake)]
    varied = {
        name: pd.factorize(pd.concat([side.frame[name] for side in sides], ignore_index=True))
        for name, kind in sides[0].kinds.items()
        if kind.is_category and sides[0].frame[name].nunique() > 1
    }
    given = [name for name in varied if name in layout.inherited_columns(table)]
    pairs = list(product(given, (name for name in varied if name not in given)))
    for first, second in pairs:
        (groups, group_names), (values, value_names) = varied[first], varied[second]
        cells = np.where((groups < 0) | (values < 0), -1, groups * len(value_names) + values)
        found, cells = np.unique(cells, return_inverse=True)
        group_of, value_of = np.divmod(found, len(value_names))
        having = _holders(cells, people, len(found))
        among = _holders(groups + 1, people, len(group_names) + 1)[:, group_of + 1]
        # A sentence may name only the values that enough real people have.
        is_named = _holders(values + 1, people, len(value_names) + 1)[0, value_of + 1] >= min_count
        is_tested = (found >= 0) & is_named & (among.min(axis=0) >= min_count)
        is_tested &= having.max(axis=0) >= min_count
        shares = having / among.clip(min=1)
        off = np.flatnonzero(is_tested & (shares.max(axis=0) >= _RATIO * shares.min(axis=0)))
        if not len(off):
            continue
        higher = shares[:, off].argmax(axis=0)
        chances = hypergeom.sf(
            having[higher, off] - 1, among[:, off].sum(0), having[:, off].sum(0), among[higher, off]
        )
        if chances.min() < _RISK / (len(pairs) * is_tested.sum()):
            worst = off[chances.argmin()]
            sentence = (
                f"Where {first!r} is {group_names[group_of[worst]]!r}, {second!r} is "
                f"{value_names[value_of[worst]]!r} for {percent(shares[1, worst])} of the "
                f"synthetic people, and for {percent(shares[0, worst])} of the real ones."
            )
            yield Fault("fail", float(np.ptp(shares[:, worst])), sentence, (first, second))


def _holders(codes: np.ndarray, people: list[np.ndarray], size: int) -> np.ndarray:
    """(2, size): on each side, the people who have a row with each code."""
    by_side = zip(np.split(codes, [len(people[0])]), people, strict=True)
    return np.array(
        [np.bincount(pd.unique(who * size + held) % size, minlength=size) for held, who in by_side]
    )
