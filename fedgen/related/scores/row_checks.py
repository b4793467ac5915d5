"""What only `fedgen.evaluate` checks, since it takes the rows of both sides.

A run's samples keep keys, fixed columns and endings by construction. Another tool's may not.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedgen.related.layout import PEOPLE
from fedgen.related.queries.code_counts import followed
from fedgen.related.summary import Summary
from fedgen.report.verdict import Fault, percent
from fedgen.tables.columns import CategoryColumn
from fedgen.tables.report.disclosure_verdict import COPIES_FAIL
from fedgen.tables.report.fidelity_verdict import FAIL, WARN
from fedgen.tables.scores.primitives import is_surely_more
from fedgen.text.numbers import as_numbers

# The chance of a false alarm in one check, and the normal score that goes with it.
_RISK, _NORMAL_SCORE = 0.001, 3.3


def broken_relations(real: Summary, fake: Summary, table: str) -> Iterator[Fault]:
    theirs = dict(_flags(fake, table))
    for said, is_flagged in _flags(real, table):
        if not len(is_flagged) or not len(others := theirs[said]):
            continue
        both = (is_flagged.sum() + others.sum()) / (len(is_flagged) + len(others))
        variance = (
            both * (1 - both) * sum(1 / side.index.nunique() for side in (is_flagged, others))
        )
        error = abs(is_flagged.mean() - others.mean())
        if (excess := error - _NORMAL_SCORE * variance**0.5) >= WARN:
            sentence = (
                f"{said} in {percent(others.mean())} of the synthetic cases, and in "
                f"{percent(is_flagged.mean())} of the real ones."
            )
            yield Fault("fail" if excess >= FAIL else "warn", error, sentence)


def _flags(side: Summary, table: str) -> Iterator[tuple[str, pd.Series]]:
    """Statements, and whether each is true of each row to which it applies, by person."""
    schema, joined, rows = side.schema, side.joined, side.table(table)
    people, given = joined.people[table], schema.layout.given_columns(table)
    for name in schema.layout.data_columns(PEOPLE) if table == PEOPLE else ():
        if rows.kinds[name].is_modelled:
            yield f"The column {name!r} changes within a person", pd.Series(joined.changes(name))
    for column, cells in zip(schema.tables[table].columns, side.encoded[table].T, strict=True):
        endings = schema.endings.get(table, {}).get(column.name)
        if endings and isinstance(column, CategoryColumn):
            codes = cells.long().numpy()
            flags = pd.Series(followed(joined, table, column, codes), people)
            said = f"Another row follows a final value of {column.name!r}"
            yield said, flags[np.isin(codes, endings)]
    dates = {n: as_numbers(rows.frame[n]) for n, kind in rows.kinds.items() if kind.is_date}
    for (a, first), (b, second) in itertools.combinations(dates.items(), 2):
        if a not in given or b not in given:
            is_known = ~np.isnan(first + second)
            yield f"{b!r} lies before {a!r}", pd.Series(second < first, people)[is_known]
    for copy, original in schema.layout.copies.get(table, {}).items():
        if {copy, original} <= dates.keys():
            is_equal = pd.Series(dates[copy] == dates[original], people)
            yield f"{copy!r} equals {original!r}", is_equal[~np.isnan(dates[original])]
    numbers = [name for name in schema.layout.data_columns(table) if rows.kinds[name].is_numeric]
    for name, total in itertools.product(numbers, schema.layout.totals(table)):
        first, second = (as_numbers(rows.frame[column]) for column in (name, total))
        is_equal = pd.Series(np.isclose(first, second, rtol=1e-6, atol=1e-6), people)
        yield f"{name!r} equals {total!r}", is_equal[~np.isnan(first + second)]


def copied_rows(real: Summary, fake: Summary, table: str) -> Iterator[Fault]:
    """Rows that just one real person has. The attacks on people miss them if they are dealt anew.

    Chance is how often a real row is that of just one other person.
    """
    kinds = real.schema.tables[table].column_kinds
    names = [name for name in real.schema.layout.data_columns(table) if kinds[name].is_modelled]
    if not names:
        return
    sides = [side.table(table).frame[names] for side in (real, fake)]
    keys = pd.concat(sides).groupby(names, dropna=False, sort=False).ngroup().to_numpy()
    first_keys, others = np.split(keys, [len(sides[0])])
    held = np.unique(np.stack([first_keys, real.joined.people[table]]), axis=1)[0]
    holders = np.bincount(held, minlength=keys.max() + 1)
    # Each person weighs one in all, since their rows are no independent evidence.
    chance, found = (
        pd.Series(is_hit).groupby(side.joined.people[table]).mean()
        for is_hit, side in ((holders[first_keys] == 2, real), (holders[others] == 1, fake))
    )
    if len(found) and is_surely_more(
        round(found.sum()), round(chance.sum()), len(found) / len(chance), _RISK
    ):
        excess = found.mean() - chance.mean()
        sentence = (
            f"{percent(found.mean())} of a synthetic person's rows, on average, equal a row that "
            f"only one real person has. Chance gives {percent(chance.mean())}."
        )
        yield Fault("fail" if excess >= COPIES_FAIL else "warn", excess, sentence)
