"""A last correction of how many children the rows below the top table have.

A network learns each row given real rows before it, and samples it given its own. Small errors
then add up along a history, and an error in a count carries over to the whole table below.
"""

import torch
from torch import Tensor

from fedgen.related.layout import count_of
from fedgen.related.model import RelatedModel
from fedgen.related.sampling import draw_people
from fedgen.tables.columns import Column
from fedgen.tables.models.deep import DeepNade

# So many people are drawn, unless they would have more than so many rows.
_PEOPLE, _ROWS = 4_000, 100_000
# Added to both counts of a code, so that a rare one keeps what the network has learned.
_EXTRA_ROWS = 5


@torch.no_grad()
def match_numbers_of_children(model: RelatedModel) -> None:
    layout, tables = model.schema.layout, model.schema.tables
    middle = [name for name in layout.tree[1:] if layout.children(name)]
    if not middle:
        return
    needed = layout.tree[: layout.tree.index(middle[-1]) + 1]
    rows_a_person = sum(tables[name].row_count for name in needed) / tables[layout.top].row_count
    drawn = draw_people(model, max(1, min(_PEOPLE, int(_ROWS / rows_a_person))), needed)
    for name in middle:
        network, counts = model.network(name), set(map(count_of, layout.children(name)))
        for index, column in enumerate(tables[name].columns):
            if column.name in counts and isinstance(network, DeepNade):
                _reshape(network, column, drawn[name].features[:, index].long())


def _reshape(network: DeepNade, column: Column, codes: Tensor) -> None:
    found = codes.bincount(minlength=column.size).double()
    real = torch.tensor(column.counts) * len(codes) / sum(column.counts)
    shares = (found / max(1, len(codes))).clamp(min=1e-12)
    position = [one.name for one in network.columns].index(column.name)
    network.reshape(position, shares, shares * (real + _EXTRA_ROWS) / (found + _EXTRA_ROWS))
