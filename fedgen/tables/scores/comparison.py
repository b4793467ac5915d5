"""The tables that are compared, as matrices of numbers with one coding."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fedgen.data.identity import first_rows
from fedgen.errors import FedgenError
from fedgen.tables.kinds import Kind
from fedgen.tables.read import Table, read_table
from fedgen.tables.read.reading import Source
from fedgen.text.numbers import as_numbers

NO_HOLDOUT = "It needs a holdout: real rows that the generator did not train on."


class Undefined(Exception):
    """Why a score has no value for these tables. The text never quotes them."""


@dataclass(frozen=True)
class ComparedColumn:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()

    @property
    def is_category(self) -> bool:
        return self.kind.is_category


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each matrix is (rows, columns) of float64.

    A category is 1 + its place in `levels`, and 0 where missing. A date is in seconds since 1970.
    A missing number or date is NaN.
    """

    columns: tuple[ComparedColumn, ...]
    real: np.ndarray
    synthetic: np.ndarray
    holdout: np.ndarray | None = None
    target: int | None = None
    seed: int = 0
    # How many sites are audited at once. Their intervals are widened to hold together.
    audits: int = 1
    # The person of each real row, and of each held-out one, where a person may have several.
    real_people: np.ndarray | None = None
    holdout_people: np.ndarray | None = None

    def one_row_a_person(self) -> Self:
        """For attacks, since a person's rows are no independent evidence."""
        real, holdout = self.real, self.holdout
        if self.real_people is not None:
            real = real[first_rows(self.real_people)]
        if holdout is not None and self.holdout_people is not None:
            holdout = holdout[first_rows(self.holdout_people)]
        return replace(self, real=real, holdout=holdout, real_people=None, holdout_people=None)

    @property
    def is_category(self) -> np.ndarray:
        return np.array([column.is_category for column in self.columns])

    def rng(self, purpose: str) -> np.random.Generator:
        """A score draws the same rows whichever other scores are computed."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def unseen(self) -> np.ndarray:
        if self.holdout is None:
            raise Undefined(NO_HOLDOUT)
        return self.holdout

    def train_and_test(self) -> tuple[np.ndarray, np.ndarray]:
        """Real rows to fit on and to test on. Without a holdout, a fifth is set aside."""
        if self.holdout is not None:
            return self.real, self.holdout
        order = self.rng("split").permutation(len(self.real))
        test, train = np.split(order, [len(order) // 5])
        return self.real[train], self.real[test]


def compare(
    real: Table,
    synthetic: Table | Source,
    holdout: Table | Source | None = None,
    *,
    target: str | None = None,
    seed: int = 0,
) -> Comparison:
    """`real` decides the columns and their kinds. Identifiers and empty columns are left out."""
    kinds = {name: kind for name, kind in real.kinds.items() if kind.is_modelled}
    if not kinds:
        raise FedgenError(f"{real.origin} has only identifiers and empty columns.")
    if target is not None and (target := real.column(target)) not in kinds:
        raise FedgenError(f"The target {target!r} is an identifier, dropped or empty.")
    tables = [
        table.as_kinds(kinds) if isinstance(table, Table) else read_table(table, kinds=kinds)
        for table in (real, synthetic, holdout)
        if table is not None
    ]
    coded = [_coded(name, kind, [t.frame[name] for t in tables]) for name, kind in kinds.items()]
    matrix = np.stack([values for _, values in coded]).T
    parts = np.split(matrix, np.cumsum([len(table) for table in tables]))
    return Comparison(
        tuple(column for column, _ in coded),
        parts[0],
        parts[1],
        parts[2] if len(parts[2]) else None,
        None if target is None else list(kinds).index(target),
        seed,
        real_people=real.people,
        holdout_people=holdout.people if isinstance(holdout, Table) else None,
    )


def some_rows(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` of them, in random order."""
    return rows[rng.permutation(len(rows))[:count]]


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash that equal rows share."""
    canonical = np.where(np.isnan(rows), np.inf, rows + 0.0)  # One NaN, and no -0.0.
    return pd.util.hash_pandas_object(pd.DataFrame(canonical), index=False).to_numpy()


def _coded(name: str, kind: Kind, parts: Sequence[pd.Series]) -> tuple[ComparedColumn, np.ndarray]:
    if kind.is_category:
        texts = np.concatenate([part.to_numpy(object) for part in parts])
        codes, levels = pd.factorize(texts, sort=True)
        return ComparedColumn(name, kind, tuple(levels)), codes + 1.0
    return ComparedColumn(name, kind), np.concatenate([as_numbers(part) for part in parts])
