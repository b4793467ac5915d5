"""Do synthetic rows lie closer to the training rows than other real rows do?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedgen.tables.scores.comparison import Comparison, Undefined, row_keys, some_rows
from fedgen.tables.scores.primitives import NEAR, is_surely_more, nearest

MAX_REFERENCES = 100_000
_MIN_QUERIES = 500
# Cells that one search may compare, which bounds its time whatever the table's size.
_BUDGET = 1_500_000_000
_NEAR_QUERIES, _MIN_REAL_ROWS = 1_500, 10
# Copies count if chance gives so many this rarely, and if they are this many times its share.
_COPY_RISK, _COPY_RATIO = 1e-4, 1.25
# In a table of few values this share of real rows match another. A model that only knows the
# common values then matches more often still, so most matches must be beyond chance.
_DENSE_CHANCE, _DENSE_RATIO = 0.1, 2


def is_copy(tables: Comparison) -> np.ndarray:
    """For each synthetic row, whether it equals a real one."""
    return np.isin(row_keys(tables.synthetic), row_keys(tables.real))


def exact_copies(tables: Comparison) -> dict[str, float]:
    """In a table of few categories, even new real rows repeat old ones: hence the holdout's."""
    trained_on = row_keys(tables.real)
    shares = {"exact_copies": tables.synthetic, "holdout_copies": tables.holdout}
    return {
        key: float(np.isin(row_keys(rows), trained_on).mean())
        for key, rows in shares.items()
        if rows is not None
    }


@dataclass(frozen=True)
class Space:
    """Rows scaled for Gower's distance: the mean over the columns of a difference from 0 to 1.

    Categories differ by 0 or 1. Numbers differ by their ranks, which no outlier can squeeze.
    """

    is_category: np.ndarray
    real: np.ndarray
    synthetic: np.ndarray
    holdout: np.ndarray

    @classmethod
    def of(
        cls, tables: Comparison, rng: np.random.Generator, *, needs_holdout: bool = True
    ) -> "Space":
        tables = tables.one_row_a_person()
        parts = [
            tables.real,
            tables.synthetic,
            tables.unseen() if needs_holdout else tables.real[:0],
        ]
        parts = [some_rows(rows, MAX_REFERENCES, rng) for rows in parts]
        rows, is_number = np.concatenate(parts), ~tables.is_category
        # A missing number is as far from the lowest as the lowest is from the median.
        rows[:, is_number] = pd.DataFrame(rows[:, is_number]).rank(pct=True).fillna(-0.5)
        ends = np.cumsum([len(part) for part in parts])[:-1]
        return cls(tables.is_category, *np.split(rows.astype(np.float32), ends))

    def affordable(self, wanted: int, references: np.ndarray) -> int:
        return min(wanted, max(_MIN_QUERIES, _BUDGET // references.size))

    def nearest(self, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Each query's distance to its closest reference."""
        return nearest(queries, references, self.is_category)[:, 0]

    def is_near_copy(
        self, queries: np.ndarray, references: np.ndarray, skip: int = 0
    ) -> np.ndarray:
        """`skip` is 1 for queries that are among the references themselves."""
        first, second = nearest(queries, references, self.is_category, skip + 2).T[skip:]
        return NEAR * first < second


def near_copies(tables: Comparison) -> dict[str, float]:
    """Synthetic rows that point to one real row, against how often another real row does.

    A row that many people share points to nobody. Exact copies are sought among all rows.
    """
    if len(tables.one_row_a_person().real) < _MIN_REAL_ROWS:
        raise Undefined(f"It needs {_MIN_REAL_ROWS} real people.")
    space = Space.of(tables, tables.rng("near copies"), needs_holdout=False)
    count = space.affordable(_NEAR_QUERIES, space.real)
    near = space.is_near_copy(space.synthetic[:count], space.real)
    by_chance = space.is_near_copy(space.real[:count], space.real, skip=1)
    held = row_keys(tables.real)
    if tables.real_people is not None:
        held = held[~pd.MultiIndex.from_arrays([tables.real_people, held]).duplicated()]
    keys, holders = np.unique(held, return_counts=True)
    lone_keys = keys[holders == 1]
    exact = np.isin(row_keys(tables.synthetic), lone_keys)
    # Columns that are drawn each by itself match some real rows too, in a table of few values.
    # So copies must surely exceed both kinds of chance.
    rng = tables.rng("shuffled")
    near_if_shuffled = space.is_near_copy(rng.permuted(space.synthetic[:count], axis=0), space.real)
    exact_if_shuffled = np.isin(row_keys(rng.permuted(tables.synthetic, axis=0)), lone_keys)
    return {
        "near_copy_share": float(near.mean()),
        "near_copy_chance": float(by_chance.mean()),
        "excess_copies": max(
            min(_excess(near, by_chance), _excess(near, near_if_shuffled)),
            min(
                _excess(exact, np.repeat(holders == 2, holders)), _excess(exact, exact_if_shuffled)
            ),
        ),
    }


def _excess(hits: np.ndarray, by_chance: np.ndarray) -> float:
    is_sure = is_surely_more(hits.sum(), by_chance.sum(), len(hits) / len(by_chance), _COPY_RISK)
    ratio = _DENSE_RATIO if by_chance.mean() > _DENSE_CHANCE else _COPY_RATIO
    is_large = hits.mean() >= ratio * by_chance.mean()
    return float(hits.mean() - by_chance.mean()) if is_sure and is_large else 0.0


def closest_records(tables: Comparison) -> dict[str, float]:
    """The median distance to the closest training row, and how often that beats the holdout's.

    For the share, training rows and holdout are cut to the same size, and a tie counts half.
    """
    space = Space.of(tables, tables.rng("closest"))
    count = space.affordable(1_000, space.real)
    synthetic, size = space.synthetic[:count], min(len(space.real), len(space.holdout))
    seen, unseen = (space.nearest(synthetic, rows[:size]) for rows in (space.real, space.holdout))
    return {
        "dcr_synthetic": float(np.median(space.nearest(synthetic, space.real))),
        "dcr_holdout": float(np.median(space.nearest(space.holdout[:count], space.real))),
        "dcr_nearer_train": float(np.mean((seen < unseen) + 0.5 * (seen == unseen))),
    }
