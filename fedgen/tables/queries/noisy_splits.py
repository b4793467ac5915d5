"""Noisy sums by which a private run compares its samples with the sites' rows."""

from typing import Annotated

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from fedgen.config.settings import Section
from fedgen.privacy.budget import CHECK_ENTRY, CHECK_SHARE
from fedgen.protocol.guards import Noised
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tensors import Tensors


class Splits(Section):
    """Each column's codes are split in two, which gives each cell a sign."""

    # By column, whether each code is on the positive side.
    sides: list[list[bool]]
    # The columns whose signs are multiplied, and that product's weight in the budget.
    products: list[tuple[tuple[NonNegativeInt, ...], PositiveFloat]]

    def sums(self, rows: Tensor) -> Tensor:
        """Each product's sum over these encoded rows."""
        signs = [
            torch.tensor(side)[codes.long().clamp(0, len(side) - 1)] * 2.0 - 1
            for side, codes in zip(self.sides, rows.T, strict=True)
        ]
        ones = torch.ones(1, len(rows))
        products = (
            torch.cat([ones, *(signs[column][None] for column in columns)]).prod(0)
            for columns, _ in self.products
        )
        return torch.stack([product.double().sum() for product in products])


class SplitSums(Reply):
    # By table, multiplied by `NoisySplits.scales`.
    sums: Annotated[Tensors, Noised()]


class NoisySplits(Query[SplitSums]):
    purpose = "checking the samples"

    # A flat table has no name.
    tables: dict[str, Splits]

    def ledger_entry(self) -> str:
        return CHECK_ENTRY

    def budget_share(self) -> float:
        return CHECK_SHARE

    def scales(self) -> Tensors:
        """One person has at most one row in each table, and moves all sums by a norm of 1."""
        weights = {
            name: torch.tensor([weight for _, weight in splits.products], dtype=torch.float64)
            for name, splits in self.tables.items()
        }
        total = torch.cat(list(weights.values())).sum()
        return {name: (part / total).sqrt().nan_to_num(0, 0, 0) for name, part in weights.items()}

    def zero(self) -> SplitSums:
        return SplitSums(sums={name: 0 * scales for name, scales in self.scales().items()})

    def answer(self, site: Site) -> SplitSums:
        by_table, sums = getattr(site.train, "by_table", {"": site.train}), {}
        for name, scales in self.scales().items():
            rows = by_table[name].features[by_table[name].rows]
            sums[name] = scales * self.tables[name].sums(rows)
        return SplitSums(sums=sums)


QUERY = NoisySplits
