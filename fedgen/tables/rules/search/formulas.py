"""A site looks for formulas in its own rows. Those that it proposes are then counted at all."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fedgen.tables.read import Kind
from fedgen.tables.read.columns import NUMERIC
from fedgen.tables.read.dates import DAY
from fedgen.tables.rules.expressions import DATE_PARTS, columns_in, evaluate, quoted
from fedgen.tables.rules.language import Formula
from fedgen.tables.rules.search.checks import Measures
from fedgen.tables.rules.search.evidence import holds
from fedgen.tables.schema.rounding import on_grid

_MAX_ROWS, _PROBE_ROWS = 2000, 64
# A column takes part if this many rows differ from its commonest value.
_MIN_VARIED_ROWS = 10
_MAX_PER_COLUMN = 3
# Of this many columns each product may be a term of a sum, and of this many dates each interval.
_MAX_FACTORS = _MAX_DATES = 12
# A longer formula is sought among the columns that have this share of their cells.
_MIN_FILLED = 0.8
# In a product: the highest power, the sum of all powers, and the spread left unexplained.
_MAX_POWER, _MAX_POWERS, _MAX_RESIDUAL = 3, 6, 0.05
_SIGNS = {"*": np.multiply, "+": np.add, "/": np.divide}
_PARTS = (*(f"{part}({{a}})" for part in DATE_PARTS), "weekday({a}) + 1", "{a} - date({a})")
_INTERVALS = (
    "days({b} - {a})",
    "days(date({b}) - date({a}))",
    *(f"{unit}({{b}} - {{a}})" for unit in ("hours", "minutes")),
    *(f"floor({unit}({{b}} - {{a}}))" for unit in ("days", "hours", "minutes")),
    "{b} - {a}",
    "days({b} - {a}) + 1",
    "age({a}, {b})",
    "year({b}) - year({a})",
    "floor(days({b} - {a}) / 365.25)",
    "floor(days({b} - {a}) / 365)",
    "days({b} - {a}) / 365.25",
)


def propose(
    numbers: Mapping[str, np.ndarray], kinds: Mapping[str, Kind], min_count: int
) -> list[Formula]:
    """Each holds in the site's rows, and would not in `min_count` of them if they were shuffled."""
    least = max(_MIN_VARIED_ROWS, min_count)
    numbers = {name: own[:_MAX_ROWS] for name, own in numbers.items()}
    site = Measures(
        {n: own for n, own in numbers.items() if _is_unusual(own).sum() >= least}, kinds
    )
    names = [name for name in site.numbers if kinds[name] in NUMERIC]
    candidates = itertools.chain(
        _from_dates(site),
        *(_from_two(site, names, column) for column in names),
        _sums(site, names, []),
        _sums(site, names, list(itertools.combinations(names, 2)))
        if len(names) <= _MAX_FACTORS
        else (),
        _products(site, names),
        _multiples(site, names),
    )
    return [
        formula
        for formula in dict.fromkeys(candidates)
        if holds((counts := site.count(formula)).broken, counts.rows)
        and counts.broken_by_chance >= least / 2 + counts.broken
        and counts.rows >= least
    ]


def _is_unusual(cells: np.ndarray) -> np.ndarray:
    """Filled, and not with the commonest value. Rows of zeros fit almost any formula."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return ~np.isnan(cells) & ~np.isin(cells, values[np.argsort(-counts)[:1]])


def _from_dates(site: Measures) -> Iterator[Formula]:
    dates = [name for name in site.numbers if site.kinds[name] == "date"][:_MAX_DATES]
    for column, source in itertools.permutations(dates, 2):
        if site.step(column) == DAY > site.step(source):
            yield Formula(column, f"date({quoted(source)})")
    names = [name for name in site.numbers if site.kinds[name] != "date"]
    if not dates or not names:
        return
    given = np.stack([site.numbers[name] for name in names], axis=1)
    slack = np.stack([site.slack(name, site.numbers[name]) for name in names], axis=1)
    for sources in (*itertools.permutations(dates, 1), *itertools.permutations(dates, 2)):
        is_filled = ~np.isnan(np.sum([site.numbers[name] for name in sources], axis=0))
        rows = np.flatnonzero(is_filled)[:_PROBE_ROWS]
        cells = {name: site.numbers[name][rows] for name in sources}
        for template in _PARTS if len(sources) == 1 else _INTERVALS:
            expression = template.format(a=quoted(sources[0]), b=quoted(sources[-1]))
            errors = abs(given[rows] - evaluate(expression, cells.__getitem__)[:, None])
            hits, misses = (errors <= slack[rows]).sum(0), (errors > slack[rows]).sum(0)
            yield from (Formula(names[i], expression) for i in np.flatnonzero(hits > 8 * misses))


def _from_two(site: Measures, names: list[str], column: str) -> Iterator[Formula]:
    """Tries every pair of other columns on two rows, and those that survive on more and more."""
    others = [name for name in names if name != column]
    rows = np.flatnonzero(_is_unusual(site.numbers[column]))[:_PROBE_ROWS]
    cells = np.array([site.numbers[name][rows] for name in others])
    given = site.numbers[column][rows]
    slack = 3 * site.slack(column, given) if site.step(column) < 1 else site.slack(column, given)
    for sign, operation in _SIGNS.items():
        is_tried = ~np.eye(len(others), dtype=bool)
        left, right = np.nonzero(is_tried if sign == "/" else np.triu(is_tried))
        hits = np.zeros(len(left), int)
        for row in range(len(rows)):
            if not len(left):
                break
            with np.errstate(all="ignore"):
                errors = abs(operation(cells[left, row], cells[right, row]) - given[row])
            # A rounded factor moves a product by more than the product's own rounding.
            allowed = slack[row] + 0.002 * abs(given[row]) * (sign != "+")
            hits += errors <= allowed
            # Early rows must fit or be empty. Later ones are left to the full count.
            is_kept = (~(errors > allowed) | (hits >= 6)) & (hits >= row // 8)
            left, right, hits = left[is_kept], right[is_kept], hits[is_kept]
        for best in np.argsort(-hits, kind="stable")[:_MAX_PER_COLUMN]:
            a, b = others[left[best]], others[right[best]]
            if sign != "/" or not _follows_from_product(site, column, a, b):
                yield Formula(column, f"{quoted(a)} {sign} {quoted(b)}")


def _follows_from_product(site: Measures, quotient: str, a: str, b: str) -> bool:
    """Whether samples that compute a = quotient * b also keep quotient = a / b."""
    product = Formula(a, f"{quoted(quotient)} * {quoted(b)}")
    counts = site.count(product)
    shuffled, factor = np.roll(site.numbers[quotient], 1), site.numbers[b]
    with np.errstate(all="ignore"):
        errors = abs(on_grid(shuffled * factor, site.step(a)) / factor - shuffled)
    is_off = errors > site.slack(quotient, shuffled)
    return holds(counts.inexact, counts.rows) and holds(is_off.sum(), counts.rows)


def _sums(site: Measures, names: list[str], products: list[tuple[str, str]]) -> Iterator[Formula]:
    """Sums and differences of any length, by least squares on the terms before each column."""
    filled = [name for name in names if np.isfinite(site.numbers[name]).mean() > _MIN_FILLED]
    terms = [f"{quoted(a)} * {quoted(b)}" for a, b in products if a in filled and b in filled]
    first_column, terms = len(terms), [*terms, *map(quoted, filled)]
    if len(filled) < 3:
        return
    cells = np.stack([evaluate(term, site.numbers.__getitem__) for term in terms], axis=1)
    cells = cells[~np.isnan(cells).any(axis=1)][: 2 * len(terms) + 100]
    if len(cells) < len(terms) + _MIN_VARIED_ROWS:
        return
    sizes = np.linalg.norm(cells, axis=0).clip(min=1e-300)
    cells = cells / sizes
    residuals = _unexplained(cells)
    basis = [index for index in range(first_column) if residuals[index] > 1e-9]
    for index, name in enumerate(filled, first_column):
        rounding = site.step(name) * np.sqrt(len(cells)) * (site.step(name) < 1)
        if not basis or residuals[index] > 2 * rounding / sizes[index] + 1e-6:
            basis.append(index)
            continue
        weights = np.linalg.lstsq(cells[:, basis], cells[:, index], rcond=None)[0]
        signs = (weights * sizes[index] / sizes[basis]).round()
        if signs.any() and abs(signs).max() == 1:
            added, taken = ([terms[i] for i in np.array(basis)[signs == s]] for s in (1, -1))
            yield from _as_formula(added, [*taken, quoted(name)])


def _unexplained(cells: np.ndarray) -> np.ndarray:
    """For each column, the norm of what least squares on the columns before it leaves."""
    return abs(np.diagonal(np.linalg.qr(cells, mode="r")))


def _as_formula(left: list[str], right: list[str]) -> Iterator[Formula]:
    """From two equal sums. A total is computed from its parts, which keeps them all in range."""
    if len(left) == 1 < len(right) and len(columns_in(left[0])) == 1:
        left, right = right, left
    (column,) = columns_in(right[-1])
    expression = " - ".join([" + ".join(left), *right[:-1]]).strip()
    if column not in columns_in(expression):
        yield Formula(column, expression)


def _products(site: Measures, names: list[str]) -> Iterator[Formula]:
    """Longer products and quotients, such as a volume or a body mass index: sums of logarithms."""
    names = [name for name in names if (site.numbers[name] > 0).mean() > _MIN_FILLED]
    cells = np.array([site.numbers[name] for name in names]).T
    if len(names) < 3 or (cells > 0).all(axis=1).sum() < len(names) + 2 * _MIN_VARIED_ROWS:
        return
    logs = np.log(cells[(cells > 0).all(axis=1)][: 4 * len(names) + 200])
    centred = logs - logs.mean(axis=0)
    residuals = _unexplained(centred)
    is_free = residuals > _MAX_RESIDUAL * np.linalg.norm(centred, axis=0)
    for last in np.flatnonzero(~is_free):
        basis, powers = np.flatnonzero(is_free[:last]), np.zeros(len(names))
        powers[basis] = np.linalg.lstsq(centred[:, basis], centred[:, last], rcond=None)[0].round()
        powers[last] = -1
        if abs(powers).max() > _MAX_POWER or not 3 <= abs(powers).sum() <= _MAX_POWERS:
            continue
        # Any of the columns may be the one that was computed. The counts tell by its rounding.
        for place in np.flatnonzero(abs(powers) == 1):
            own = powers / -powers[place]
            constant = float(f"{np.exp(-np.median(logs @ own)):.3g}")
            own[place] = 0
            above, below = (
                np.repeat([*map(quoted, names)], (sign * own).clip(min=0).astype(int)).tolist()
                for sign in (1, -1)
            )
            above = [f"{constant:g}"] * (constant != 1 or not above) + above
            yield Formula(names[place], " / ".join([" * ".join(above), *below]))


def _multiples(site: Measures, names: list[str]) -> Iterator[Formula]:
    """A tax rate or a change of unit, with the shortest constants that fit."""
    names = [name for name in names if len(np.unique(site.numbers[name])) > _MIN_VARIED_ROWS]
    if len(names) < 2:
        return
    frame = pd.DataFrame({name: site.numbers[name][: 4 * _PROBE_ROWS] for name in names})
    correlations = frame.corr(min_periods=_MIN_VARIED_ROWS).abs().to_numpy()
    for index, column in enumerate(names):
        partners = [
            other for other in np.flatnonzero(correlations[index] > 0.999) if other != index
        ]
        for source in (names[other] for other in partners[:_MAX_PER_COLUMN]):
            x, y = frame[[source, column]].dropna().to_numpy().T
            for formula in _lines(column, quoted(source), x, y):
                if holds((counts := site.count(formula)).inexact, counts.rows):
                    yield formula
                    break


def _lines(column: str, source: str, x: np.ndarray, y: np.ndarray) -> Iterator[Formula]:
    fitted = np.cov(x, y)[0, 1] / x.var(ddof=1)
    for digits in range(1, 7):
        through_zero, slope = (float(f"{s:.{digits}g}") for s in (x @ y / (x @ x), fitted))
        for factor, shift in ((through_zero, 0), (slope, round(np.median(y - slope * x), 2))):
            scaled = source if factor == 1 else f"{factor:g} * {source}"
            rest = f" {'-' if shift < 0 else '+'} {abs(shift):.12g}" if shift else ""
            yield Formula(column, scaled + rest)
