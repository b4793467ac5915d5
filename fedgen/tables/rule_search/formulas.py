"""A site looks for formulas in its own rows. Those that it proposes are then counted at all."""

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from fedgen.tables.kinds import DATE, DURATION, TIME, Kind
from fedgen.tables.read.expressions import DATE_PARTS, columns_in, evaluate, quoted, with_names
from fedgen.tables.rule_search.evidence import MIN_VARIED_ROWS, holds
from fedgen.tables.rule_search.fitted import multiples, products, sums
from fedgen.tables.rules.kinds import Formula
from fedgen.tables.rules.measures import Measures
from fedgen.text.dates import DAY

_MAX_ROWS, _PROBE_ROWS = 2000, 64
_MAX_PER_COLUMN, _MAX_DATES = 3, 12
_RATES = ("(1 - r)", "(1 + r)", "(1 - r / 100)", "(1 + r / 100)", "r / 100")
_CHANGES = ("(a - b) / a", "(a - b) / b")
# Short formulas, each with the number of a table's first columns that are tried in it.
_SHAPES = {
    **dict.fromkeys(["a", "a * b", "a + b", "a - b", "a / b"], 300),
    **dict.fromkeys([f"a * {rate}" for rate in _RATES], 40),
    **dict.fromkeys([*_CHANGES, *(f"100 * {ratio}" for ratio in ("a / b", *_CHANGES))], 40),
    **dict.fromkeys([f"a * b * {rate}" for rate in _RATES], 20),
    **dict.fromkeys(["(a + b) * c", "(a - b) * c", "(a - b) / c"], 20),
}
_SYMMETRIC = ("a * b", "a + b", "(a + b)")
_PARTS = (*(f"{part}({{a}})" for part in DATE_PARTS), "weekday({a}) + 1", "{a} - date({a})")
_LENGTHS = ("{a}", *(f"{unit}({{a}})" for unit in ("days", "hours", "minutes")))
_SPANS = (
    *(f"{unit}({{b}} - {{a}})" for unit in ("hours", "minutes")),
    *(f"floor({unit}({{b}} - {{a}}))" for unit in ("hours", "minutes")),
    "{b} - {a}",
)
_INTERVALS = (
    *_SPANS,
    "days({b} - {a})",
    "days(date({b}) - date({a}))",
    "floor(days({b} - {a}))",
    "days(date({b}) - date({a})) + 1",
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
    least = max(MIN_VARIED_ROWS, min_count)
    numbers = {name: column[:_MAX_ROWS] for name, column in numbers.items()}
    site = Measures(
        {n: column for n, column in numbers.items() if _is_unusual(column).sum() >= least}, kinds
    )
    names = [name for name in site.numbers if kinds[name].is_numeric]
    candidates = itertools.chain(
        _from_dates(site),
        *(_from_shapes(site, names, column) for column in names),
        sums(site, names),
        products(site, names),
        multiples(site, names),
    )
    return [
        formula
        for formula in dict.fromkeys(candidates)
        if holds((counts := formula.count_misses(site)).broken, counts.rows)
        and counts.broken_by_chance >= least / 2 + counts.broken
        and counts.rows >= least
    ]


def _is_unusual(cells: np.ndarray) -> np.ndarray:
    """Filled, and not with the commonest value. Rows of zeros fit almost any formula."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return ~np.isnan(cells) & ~np.isin(cells, values[np.argsort(-counts)[:1]])


def _from_dates(site: Measures) -> Iterator[Formula]:
    dates, times, durations = (
        [name for name in site.numbers if site.kinds[name] == kind][:_MAX_DATES]
        for kind in (DATE, TIME, DURATION)
    )
    for column, source in itertools.permutations(dates, 2):
        if site.step(column) == DAY > site.step(source):
            yield Formula(column, f"date({quoted(source)})")
        elif site.step(column) == site.step(source):
            yield Formula(column, quoted(source))
    names = [name for name in site.numbers if not site.kinds[name].is_date]
    tries: list[tuple[tuple[str, ...], tuple[str, ...]]] = [
        *(((name,), _PARTS) for name in dates),
        *(((name,), _LENGTHS) for name in durations),
        *((pair, _INTERVALS) for pair in itertools.permutations(dates, 2)),
        *((pair, _SPANS) for pair in itertools.permutations(times, 2)),
    ]
    if not tries or not names:
        return
    given = np.stack([site.numbers[name] for name in names], axis=1)
    slack = np.stack([site.slack(name, site.numbers[name]) for name in names], axis=1)
    for sources, templates in tries:
        is_filled = ~np.isnan(np.sum([site.numbers[name] for name in sources], axis=0))
        rows = np.flatnonzero(is_filled)[:_PROBE_ROWS]
        cells = {name: site.numbers[name][rows] for name in sources}
        for template in templates:
            expression = template.format(a=quoted(sources[0]), b=quoted(sources[-1]))
            errors = abs(given[rows] - evaluate(expression, cells.__getitem__)[:, None])
            hits, misses = (errors <= slack[rows]).sum(0), (errors > slack[rows]).sum(0)
            fitting = (names[index] for index in np.flatnonzero(hits > 8 * misses))
            yield from (Formula(name, expression) for name in fitting if name not in sources)


def _from_shapes(site: Measures, names: list[str], column: str) -> Iterator[Formula]:
    """Tries each shape with all other columns on one row, and what survives on more and more."""
    others = [name for name in names if name != column]
    rows = np.flatnonzero(_is_unusual(site.numbers[column]))[:_PROBE_ROWS]
    cells = np.array([site.numbers[name][rows] for name in others])
    given = site.numbers[column][rows]
    slack = 3 * site.slack(column, given) if site.step(column) < 1 else site.slack(column, given)
    for shape, widest in _SHAPES.items():
        letters = columns_in(shape)
        chosen = _choices(min(len(others), widest), len(letters), shape.startswith(_SYMMETRIC))
        # A rounded factor moves a product by more than the product's own rounding.
        allowed = slack + 0.002 * abs(given) * ("*" in shape or "/" in shape)
        hits = np.zeros(len(chosen), int)
        for row in range(len(rows)):
            if not len(chosen):
                break
            by_letter = dict(zip(letters, cells[chosen.T, row], strict=True))
            errors = abs(evaluate(shape, by_letter.__getitem__) - given[row])
            hits += errors <= allowed[row]
            # Early rows must fit or be empty. Later ones are left to the full count.
            is_kept = (~(errors > allowed[row]) | (hits >= 6)) & (hits >= row // 8)
            chosen, hits = chosen[is_kept], hits[is_kept]
        for best in chosen[np.argsort(-hits, kind="stable")[:_MAX_PER_COLUMN]]:
            named = {letter: quoted(others[i]) for letter, i in zip(letters, best, strict=True)}
            yield Formula(column, with_names(shape, named.__getitem__))


@lru_cache(16)
def _choices(columns: int, places: int, is_symmetric: bool) -> np.ndarray:
    """Each way to put columns in a shape's places. If symmetric, the first two are in order."""
    chosen = np.array([*itertools.permutations(range(columns), places)], int).reshape(-1, places)
    return chosen[chosen[:, 0] < chosen[:, 1]] if is_symmetric else chosen
