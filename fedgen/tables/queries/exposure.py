"""What a finished model gives away of a site's people. It names no value."""

from typing import Annotated

import numpy as np
import pandas as pd

from fedgen.protocol.guards import ByValue, NoValue
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.columns import CategoryColumn
from fedgen.tables.kinds import CATEGORY
from fedgen.tables.person.withholding import hashed_texts
from fedgen.tables.read import Table, column_key
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.samples import as_agreed
from fedgen.tables.scores.suite import table_scores
from fedgen.tables.site_table import ColumnSelection, table_of
from fedgen.tensors import Tensors, count_tensors

# A surname may happen to be a town too. A column holds identifiers from this share of its values.
_IDENTIFIER_SHARE = 0.2


class Exposed(Reply):
    # By column: the people behind each stored value, and 1 if those values are identifiers here.
    holders: Annotated[Tensors, ByValue()]
    identifiers: Annotated[Tensors, NoValue("a verdict on a column")]
    # The samples that copy one of the site's rows, beyond chance.
    copies: Annotated[Tensors, NoValue("a number of samples")]


class Exposure(Query[Exposed]):
    purpose = "checking the model for real people"

    table: TableSchema
    # Encoded as `rows`, unless the run's scores look for copies.
    samples: Tensors = {}

    @property
    def columns(self) -> dict[str, CategoryColumn]:
        """All whose texts the model file holds, the lookups of rules included.

        A given column repeats another's texts, which are checked there.
        """
        return {
            name: column
            for name, column in self.table.by_name.items()
            if isinstance(column, CategoryColumn) and column.values and not column.form
            if name not in self.table.rules.given
        }

    def zero(self) -> Exposed:
        sizes = {name: np.zeros(column.missing) for name, column in self.columns.items()}
        return Exposed(
            holders=count_tensors(sizes),
            identifiers=count_tensors(dict.fromkeys(sizes, 0)),
            copies=count_tensors({"": 0}),
        )

    def answer(self, site: Site) -> Exposed:
        table, columns = table_of(site), self.columns
        selection = ColumnSelection(
            kinds=dict.fromkeys(columns, CATEGORY),
            recodings=self.table.recodings,
            source_kinds=self.table.source_kinds,
        )
        holders, identifiers = {}, {}
        for name, surveyed in selection.for_survey(site).items():
            codes = columns[name].encode(surveyed.cells).astype(np.int64)
            holders[name] = np.bincount(codes, minlength=columns[name].size)[
                : columns[name].missing
            ]
            identifiers[name] = self._are_identifiers(columns[name], table, site.policy.min_count)
        return Exposed(
            holders=count_tensors(holders),
            identifiers=count_tensors(identifiers),
            copies=count_tensors({"": self._copies(table, site.settings.seed)}),
        )

    def _are_identifiers(self, column: CategoryColumn, table: Table, min_count: int) -> bool:
        agreed = (
            column_key(name) for name, kind in self.table.column_kinds.items() if kind.is_identifier
        )
        known = [table.withheld[key].hashes for key in agreed if key in table.withheld]
        stored = hashed_texts(pd.Series(column.values))
        found = np.isin(stored, np.concatenate([stored[:0], *known])).sum()
        return bool(found >= max(min_count, _IDENTIFIER_SHARE * len(column.values)))

    def _copies(self, table: Table, seed: int) -> int:
        if not self.samples:
            return 0
        synthetic = self.table.decode(self.samples["rows"])
        tables = compare(as_agreed(table, self.table), synthetic, seed=seed)
        return round(len(synthetic) * (table_scores(tables, ["near copies"])["excess_copies"] or 0))


QUERY = Exposure
