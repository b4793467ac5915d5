"""For each column, a noisy count of the people whose rows differ in it."""

from typing import Annotated

import numpy as np
import torch

from fedgen.errors import Refusal
from fedgen.privacy.budget import CHANGES_SHARE
from fedgen.protocol.guards import Noised
from fedgen.protocol.messages import Query, Reply
from fedgen.related.private.rows import PersonRows
from fedgen.site.site import Site
from fedgen.tables.site_table import table_of
from fedgen.tensors import Tensors


class Changes(Reply):
    # Divided by the root of their number.
    counts: Annotated[Tensors, Noised()]


class NoisyChanges(Query[Changes]):
    columns: list[str]

    def ledger_entry(self) -> str:
        return "columns-changes"

    def budget_share(self) -> float:
        return CHANGES_SHARE

    def zero(self) -> Changes:
        return Changes(counts={"people": torch.zeros(len(self.columns), dtype=torch.float64)})

    def answer(self, site: Site) -> Changes:
        table = table_of(site)
        if not isinstance(table, PersonRows) or not table.layout.is_one_table:
            raise Refusal("A site gives these counts only under privacy=dp with data.person.")
        counts = np.array([table.changes(name) for name in self.columns])
        bounded = {"people": torch.tensor(counts / len(counts) ** 0.5)}
        return Changes(counts=bounded)


QUERY = NoisyChanges
