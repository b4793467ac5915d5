"""A private site's people as a model reads them: one random row of each from each table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from torch import Tensor

from fedgen.errors import Refusal
from fedgen.learning.schema import NoisyVotes
from fedgen.related.aggregates import cells_at
from fedgen.related.joined import Places
from fedgen.related.layout import Layout, before, count_of
from fedgen.related.private.rows import PersonRows
from fedgen.tables.read import cell_by_cell
from fedgen.tables.schema import TableSchema
from fedgen.text.numbers import as_numbers

# By table.
Encoded = tuple[dict[str, Tensor], dict[str, Places], dict[str, np.ndarray]]


def encode_tables(
    layout: Layout, schemas: Mapping[str, TableSchema], rows: PersonRows, votes: NoisyVotes
) -> Encoded:
    """Returns each table's encoded rows in their order, their places, and the chosen ones.

    The site's own keys join the rows, since other keys could put one person's under another.
    """
    if _family(layout) != _family(rows.layout):
        raise Refusal("The run's tables do not hang together as this site's do.")
    spelling = cell_by_cell.spelling_of(rows, votes)
    features, places, chosen, ranks = {}, {}, {}, dict[str, np.ndarray]()
    for name in layout.tree:
        table, schema, link = rows.tables[name], schemas[name], layout.link_of(name)
        size, order_column = len(table.rows), layout.order.get(name)
        frame = pd.DataFrame(index=range(size))
        for child in layout.children(name):
            frame[count_of(child)] = np.bincount(rows.tables[child].parents, minlength=size) + 0.0
        kinds = {
            header: kind for header, kind in schema.column_kinds.items() if header not in frame
        }
        if any(not schema.column_kinds[header].is_whole for header in frame):
            raise Refusal("A number of rows is a whole number.")
        frame = frame.join(cell_by_cell.read(table.rows, kinds, spelling))

        parents = np.arange(size) if link is None else ranks[link.parent][table.parents]
        has_order = order_column in kinds and kinds[order_column].is_ordered
        moments = as_numbers(frame[order_column]) if has_order else np.arange(size)
        order = np.lexsort((moments, parents))
        frame, ranks[name] = frame.take(order).reset_index(drop=True), order.argsort()
        places[name], chosen[name] = Places.of(parents[order]), table.is_chosen[order]
        if order_column is not None and has_order:
            frame[before(order_column)] = cells_at(frame[order_column], places[name].previous)
        features[name] = schema.private_features(frame)
    return features, places, chosen


def _family(layout: Layout) -> tuple[str, list[tuple[str, str]]]:
    return layout.top, [(link.table, link.parent) for link in layout.links]
