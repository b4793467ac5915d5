"""What makes samples look like the sites' own cells: dtypes, written forms and orders."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedgen.protocol.federation import Federation
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.columns import CategoryColumn, Column
from fedgen.tables.queries.value_order import ValueOrder
from fedgen.text.dtype_names import is_ordered

# Sites vote on each pair of an ordered categorical's values. With more, samples are unordered.
_MAX_ORDERED = 500


def with_input_style(
    federation: Federation, columns: Iterable[Column], agreed: Mapping[str, Agreed]
) -> list[Column]:
    styled = {}
    for column in columns:
        header = agreed.get(column.name)
        if (
            header and column.kind is header.kind and not header.kind.is_identifier
        ):  # Or none of its values is kept.
            column = column.model_copy(update={"dtype": header.dtype, "form": header.form})
        elif header and header.kind.is_identifier:
            column = column.model_copy(update={"form": header.form})
        styled[column.name] = column
    ordered = {
        name: column.values
        for name, column in styled.items()
        if isinstance(column, CategoryColumn)
        and is_ordered(column.dtype)
        and len(column.values) <= _MAX_ORDERED
    }
    for name, order in agreed_orders(federation, ValueOrder(values=ordered)).items():
        styled[name] = styled[name].model_copy(update={"order": order})
    return list(styled.values())


def agreed_orders(federation: Federation, query: ValueOrder) -> dict[str, tuple[str, ...]]:
    """Values on which no site votes stay in the order in which they were given."""
    if not query.values:
        return {}
    orders = {}
    for name, votes in federation.total(query, query.zero(), everyone=True).sum.counts.items():
        is_before, left, order = (votes > votes.T).numpy(), list(range(len(votes))), []
        while left:
            order.append(left.pop(is_before[np.ix_(left, left)].sum(axis=0).argmin()))
        orders[name] = tuple(query.values[name][place] for place in order)
    return orders
