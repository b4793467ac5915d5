"""Do synthetic rows lie closer to the training rows than other real rows do?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedgen.tables.scores.comparison import Comparison, row_keys, some_rows

MAX_REFERENCES = 100_000
_MIN_QUERIES = 500
# Cells that one search may compare, which bounds its time whatever the table's size.
_BUDGET = 1_500_000_000
_BLOCK = 2**16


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
    def of(cls, tables: Comparison, rng: np.random.Generator) -> "Space":
        parts = [tables.real, tables.synthetic, tables.unseen()]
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
        by_column = np.ascontiguousarray(references.T)
        step, found = max(1, _BLOCK // len(references)), []
        for start in range(0, len(queries), step):
            block = queries[start : start + step].T[:, :, None]
            total = np.zeros((block.shape[1], len(references)), np.float32)
            mismatches = np.zeros(total.shape, np.uint16)
            for is_category, own, theirs in zip(self.is_category, block, by_column, strict=True):
                if is_category:
                    mismatches += own != theirs
                else:
                    total += np.abs(own - theirs)
            found.append((total + mismatches).min(axis=1))
        return np.concatenate(found) / len(self.is_category)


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
