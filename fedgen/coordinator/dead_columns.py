"""Names the columns of a table that the noise of a private run has hidden."""

from typing import Any

from torch import Tensor

from fedgen.compute import seeded
from fedgen.learning.model import Generator
from fedgen.progress import log
from fedgen.related.model import RelatedModel
from fedgen.related.private.model import encoded_sample
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.schema import TableSchema

_ROWS_DRAWN = 2000


def dead_columns(generator: Generator) -> dict[str, Any]:
    """Metrics that name each column whose samples are all alike, if there is any."""
    dead = []
    for column, codes in _drawn_codes(generator):
        held = codes[codes != column.missing].unique().tolist()
        if not held:
            dead.append(f"{column.name!r} is empty")
        elif len(held) == 1 and not column.kind.is_identifier:
            is_bin = (
                isinstance(column, NumberColumn) and column.lows[held[0]] < column.highs[held[0]]
            )
            dead += [] if is_bin else [f"{column.name!r} is constant"]
    if not dead:
        return {}
    reason = (
        f"In samples, {', '.join(dead)}. If the rows have more there, the noise has hidden it: "
        "declare `values`, or `kind`, `min` and `max`, in data.columns."
    )
    log.warning("%s", reason)
    return {"privacy.dead_columns": len(dead), "privacy.dead_columns.reason": reason}


def _drawn_codes(generator: Generator) -> list[tuple[Column, Tensor]]:
    schema = generator.schema
    with seeded(0):
        if isinstance(generator, RelatedModel):
            drawn = encoded_sample(generator, _ROWS_DRAWN)
            return [
                (column, cells.long())
                for name, table in schema.tables.items()
                for column, cells in zip(
                    table.columns, drawn[name].T[-len(table.columns) :], strict=True
                )
                if column.name in schema.layout.headers[name]
            ]
        if isinstance(schema, TableSchema):
            cells = generator.draw(_ROWS_DRAWN).features.long().T
            return list(zip(schema.columns, cells, strict=True))
    return []
