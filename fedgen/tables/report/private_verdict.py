"""The fidelity verdict of a private run, from one exchange of noisy sums.

A small budget can check only a few figures. Each column is split where the samples are halved, and
the check compares each side's share, and the correlation of each two splits.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from torch import Tensor

from fedgen.privacy.budget import CHECK_SHARE, noise_in_total
from fedgen.protocol.federation import Federation
from fedgen.report.verdict import Fault, Verdict, percent
from fedgen.tables.columns import Column
from fedgen.tables.queries.noisy_splits import NoisySplits, Splits
from fedgen.tables.report.fidelity_verdict import FAIL, WARN
from fedgen.tables.scores.lost_relations import LEAST_KEPT, LEAST_ODDS_RATIO

# The synthetic rows or people to draw, so that their own error hardly counts.
SAMPLES = 30_000
_RISK = 0.01
# A pass takes noise so low that the loss of this correlation would show. Between two even splits
# it is an odds ratio of 1.5.
_LEAST_SHOWN = 0.1


class DrawnTable(NamedTuple):
    """Encoded samples, as the sites' own examples are."""

    rows: Tensor
    columns: Sequence[Column]
    # The columns to compare, by their places, each as a sentence calls it.
    names: Mapping[int, str]
    # The pairs to compare. Those that matter most have half of the budget for themselves.
    pairs: Sequence[tuple[int, int]]
    favoured: Sequence[tuple[int, int]] = ()


class _Means(NamedTuple):
    """By the columns of a product: its real mean, its synthetic mean, and the noise's deviation."""

    real: dict[tuple[int, ...], float]
    drawn: dict[tuple[int, ...], float]
    noise: dict[tuple[int, ...], float]
    rows: float


def private_verdict(
    tables: Mapping[str, DrawnTable], federation: Federation, known: Sequence[Fault] = ()
) -> Verdict:
    """`known` are the faults that the samples show by themselves."""
    query = NoisySplits(tables={name: _splits(table) for name, table in tables.items()})
    sums = federation.total(query, query.zero(), everyone=True).sum.sums
    deviation = noise_in_total(CHECK_SHARE, federation.settings, len(federation.clients))
    limit = float(norm.isf(_RISK / 2 / sum(map(len, sums.values()))))
    faults, margins = list(known), list[float]()
    for name, scales in query.scales().items():
        table, splits = tables[name], query.tables[name]
        keys = [columns for columns, _ in splits.products]
        rows = max(float(sums[name][0] / scales[0]), deviation)
        figures = (
            sums[name] / scales / rows,
            splits.sums(table.rows) / max(1, len(table.rows)),
            deviation / scales / rows,
        )
        real, drawn, noise = (dict(zip(keys, some.tolist(), strict=True)) for some in figures)
        means = _Means(real, drawn, noise, rows)
        faults += _column_faults(table, means, limit)
        for pair in table.pairs:
            margin, fault = _compare_pair(table, pair, means, limit)
            margins.append(margin)
            faults += [fault] if fault else []
    usual = float(np.median(margins)) if margins else 0.0
    if usual > _LEAST_SHOWN:
        hidden = f"errors of up to about {usual:.2f}" if usual < 1 else "any error"
        sentence = (
            f"The noise hides {hidden} in a correlation, so weaker relations may be lost. More "
            "rows, fewer columns or privacy.noise=shared would show more."
        )
        faults.append(Fault("warn", 0, sentence))
    tested = (
        "In noisy counts from the sites, no column's median and no pair's correlation is off, and "
        f"no relation is lost. The noise hides errors of up to about {usual:.2f} in a correlation."
    )
    return Verdict.of(faults, tested)


def _splits(table: DrawnTable) -> Splits:
    sides = [
        _halves(column, cells) for column, cells in zip(table.columns, table.rows.T, strict=True)
    ]
    bonus = len(table.pairs) / max(1, len(table.favoured))
    # Every correlation depends on the number of rows and on its two columns' shares.
    single = max(1, len(table.pairs) / max(1, len(table.names)) / 4)
    products: list[tuple[tuple[int, ...], float]] = [((), 4 * single)]
    products += [((place,), single) for place in table.names]
    products += [(pair, 1 + bonus * (pair in table.favoured)) for pair in table.pairs]
    return Splits(sides=sides, products=products)


def _halves(column: Column, cells: Tensor) -> list[bool]:
    """The lower numbers, or the commonest categories, that come nearest to half of the rows."""
    counts = cells.long().bincount(minlength=column.size).numpy()
    order = np.arange(column.size) if column.kind.is_ordered else np.argsort(-counts, kind="stable")
    shares = counts[order].cumsum() / max(1, counts.sum())
    last = np.where(shares > 0, abs(shares - 0.5), 1).argmin()
    return np.isin(np.arange(column.size), order[: last + 1]).tolist()


def _column_faults(table: DrawnTable, means: _Means, limit: float) -> Iterator[Fault]:
    for place, name in table.names.items():
        real, drawn = np.clip(means.real[place,], -1, 1), means.drawn[place,]
        noise = np.hypot(means.noise[place,], real * means.noise[()])
        excess = (abs(real - drawn) - limit * np.hypot(noise, means.rows**-0.5)) / 2
        if excess >= WARN:
            sentence = (
                f"The distribution of {name} is off by about {percent(abs(real - drawn) / 2)} of "
                "the rows."
            )
            yield Fault("fail" if excess >= FAIL else "warn", float(excess), sentence)


def _compare_pair(
    table: DrawnTable, pair: tuple[int, int], means: _Means, limit: float
) -> tuple[float, Fault | None]:
    """Returns the error in their correlation that the noise may hide, and any fault."""
    first, second = pair
    a, b = means.drawn[first,], means.drawn[second,]
    scale = max(1e-6, (1 - a**2) * (1 - b**2)) ** 0.5
    drawn = (means.drawn[pair] - a * b) / scale
    real = (means.real[pair] - means.real[first,] * means.real[second,]) / scale
    noises = means.noise[pair], b * means.noise[first,], a * means.noise[second,]
    noise = float(np.linalg.norm([*noises, means.drawn[pair] * means.noise[()]])) / scale
    margin = limit * float(np.hypot(noise, len(table.rows) ** -0.5))
    is_real = abs(real) > max(limit * means.rows**-0.5, np.log(LEAST_ODDS_RATIO) * scale / 4)
    is_lost = is_real and drawn / real < LEAST_KEPT
    # So much of a correlation is this share of the rows.
    excess = (abs(real - drawn) - margin) * scale / 2
    if excess <= 0 or not (is_lost or excess >= WARN):
        return margin, None
    sentence = (
        f"{table.names[first]} and {table.names[second]} have a correlation of {drawn:.2f} in the "
        f"samples, and of about {np.clip(real, -1, 1):.2f} in the real rows."
    )
    return margin, Fault("fail" if is_lost or excess >= FAIL else "warn", excess, sentence)
