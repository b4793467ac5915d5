"""The synthetic rows of the tables that have been drawn so far."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from fedgen.related.aggregates import with_aggregates
from fedgen.related.layout import Aggregate, Layout
from fedgen.related.lineage import Lineage, lacking_of


class Drawn(NamedTuple):
    """A table's own columns: as users get them, as `Table.frame` holds them, and encoded."""

    frame: pd.DataFrame
    cells: pd.DataFrame
    features: Tensor
    # Each row's parent, as a row of the table above.
    parents: np.ndarray


def lineage_of(layout: Layout, drawn: Mapping[str, Drawn]) -> Lineage:
    parents = {name: rows.parents for name, rows in drawn.items()}
    return Lineage(layout, parents, {name: lacking_of(rows.cells) for name, rows in drawn.items()})


def cells_with(
    layout: Layout, table: str, aggregates: Mapping[str, Aggregate], drawn: Mapping[str, Drawn]
) -> pd.DataFrame:
    parents = {name: rows.parents for name, rows in drawn.items()}
    return with_aggregates(layout, table, aggregates, lambda name: drawn[name].cells, parents)
