"""How alike the columns, and the pairs of columns, of two tables are."""

import itertools

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from fedgen.tables.scores.comparison import Comparison, Undefined, some_rows
from fedgen.tables.scores.primitives import aligned_counts, gap

# All pairs of 100 columns. Of a wider table, as many are drawn at random.
_MAX_PAIRS = 5_000
_TREND_BINS = 10
_RESEMBLANCE_BINS = 20


def column_errors(tables: Comparison) -> np.ndarray:
    """SDMetrics' column shapes: total variation for categories, and KS for numbers and dates.

    Missing values are left out. A column that has none but those is NaN if it is the real one.
    """
    errors = []
    for column, real, synthetic in zip(
        tables.columns, tables.real.T, tables.synthetic.T, strict=True
    ):
        real, synthetic = (
            v[v > 0] if column.is_category else v[~np.isnan(v)] for v in (real, synthetic)
        )
        if not len(real) or not len(synthetic):
            errors.append(1.0 if len(real) else np.nan)
        else:
            errors.append(_gap(real, synthetic, is_ordered=not column.is_category))
    return np.array(errors)


def shape_error(tables: Comparison) -> float:
    return _mean(column_errors(tables), "The real rows hold no values.")


def trend_error(tables: Comparison) -> float:
    """SDMetrics' column pair trends, over all pairs however weakly related.

    Half the difference in Pearson's r for two numeric columns. For any other pair, the total
    variation between the contingency tables, with a numeric column cut into ten bins.
    """
    is_category, both = tables.is_category, (tables.real, tables.synthetic)
    real, synthetic = (
        [v if is_category[i] else _own_bins(v) for i, v in enumerate(rows.T)] for rows in both
    )
    errors = []
    for a, b in _pairs(tables):
        if is_category[a] or is_category[b]:
            base = max(real[b].max(), synthetic[b].max()) + 1
            errors.append(
                _gap(real[a] * base + real[b], synthetic[a] * base + synthetic[b], is_ordered=False)
            )
        else:
            first, second = (_pearson(rows[:, a], rows[:, b]) for rows in both)
            errors.append(abs(first - second) / 2)
    return _mean(np.array(errors), "It needs two columns that vary.")


def resemblance(tables: Comparison) -> float:
    """100 x the mean of association similarity, 1 - Jensen-Shannon distance and 1 - KS."""
    distances = [_jensen_shannon(tables, index) for index in range(len(tables.columns))]
    ks = column_errors(tables)[~tables.is_category]
    errors = [_association_errors(tables), distances, ks[~np.isnan(ks)]]
    return 100 * (1 - float(np.mean([np.mean(part) for part in errors if len(part)])))


def _association_errors(tables: Comparison) -> list[float]:
    """Pearson's r, halved, for numeric pairs. Theil's U, both ways, for categorical pairs."""
    is_category, both = tables.is_category, (tables.real, tables.synthetic)
    errors = []
    for a, b in _pairs(tables):
        if is_category[a] and is_category[b]:
            real, synthetic = (_theils_u(rows[:, a], rows[:, b]) for rows in both)
            errors.append(float(np.abs(real - synthetic).mean()))
        elif not is_category[a] and not is_category[b]:
            first, second = np.nan_to_num([_pearson(rows[:, a], rows[:, b]) for rows in both])
            errors.append(abs(first - second) / 2)
    return errors


def _jensen_shannon(tables: Comparison, index: int) -> float:
    real, synthetic = tables.real[:, index], tables.synthetic[:, index]
    if not tables.columns[index].is_category:
        edges = _edges(real, _RESEMBLANCE_BINS)[1:-1]
        real, synthetic = (
            np.where(np.isnan(v), 0, 1 + np.digitize(v, edges)) for v in (real, synthetic)
        )
    first, second = _shares(real, synthetic)
    # For equal shares, rounding can put a negative number under the square root.
    return 0.0 if np.allclose(first, second) else float(jensenshannon(first, second, base=2))


def _pairs(tables: Comparison) -> np.ndarray:
    pairs = np.array(list(itertools.combinations(range(len(tables.columns)), 2)))
    return some_rows(pairs, _MAX_PAIRS, tables.rng("pairs"))


def _shares(*samples: np.ndarray) -> list[np.ndarray]:
    return [counts / counts.sum() for counts in aligned_counts(*samples)]


def _gap(real: np.ndarray, synthetic: np.ndarray, *, is_ordered: bool) -> float:
    first, second = _shares(real, synthetic)
    return float(gap(first, second, is_ordered=is_ordered))


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    known = ~(np.isnan(first) | np.isnan(second))
    first, second = first[known], second[known]
    if not known.any() or np.ptp(first) == 0 or np.ptp(second) == 0:
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])


def _theils_u(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of each column's entropy that the other explains, or 0 if it has none."""
    joint = first * (second.max() + 1) + second
    entropies = np.array([entropy(_shares(codes)[0]) for codes in (first, second, joint)])
    mutual = entropies[0] + entropies[1] - entropies[2]
    return np.divide(mutual, entropies[:2], out=np.zeros(2), where=entropies[:2] > 0)


def _own_bins(values: np.ndarray) -> np.ndarray:
    """As SDMetrics' report does it: over each table's own range, with NaN beside the maximum."""
    return np.digitize(values, _edges(values, _TREND_BINS))


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    known = values[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    return np.linspace(*((low, high) if low < high else (low - 0.5, high + 0.5)), bins + 1)


def _mean(errors: np.ndarray, why_not: str) -> float:
    if np.isnan(errors).all():
        raise Undefined(why_not)
    return float(np.nanmean(errors))
