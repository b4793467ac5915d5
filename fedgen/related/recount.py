"""The last step of the agreement: each code's rows, the endings, and the columns of codes."""

import numpy as np

from fedgen.protocol.federation import Federation
from fedgen.related.code_choice import with_code_columns
from fedgen.related.layout import ROWS
from fedgen.related.queries.code_counts import CodeCounts, key_of
from fedgen.related.schema import RelatedSchema
from fedgen.tables.agree.blur import blurred
from fedgen.tables.columns import Column

# A code is an ending if chance would put all its rows last less than once in e^this times.
_EVIDENCE = 9
# The share of its rows that others may follow all the same, as typing errors do.
_TOLERANCE = 0.005
# A third of long histories run out of time at the first attempt.
_HISTORY_ATTEMPTS = 3


def with_row_counts(federation: Federation, draft: RelatedSchema) -> RelatedSchema:
    query = CodeCounts(draft=draft)
    counts = federation.total(query, query.zero(), everyone=True).sum.counts
    tables, endings, returns = {}, {}, {}
    for name, table in draft.tables.items():
        counted = [(c, counts[key_of(name, i)].numpy()) for i, c in enumerate(table.columns)]
        columns = tuple(_recounted(column, rows[0]) for column, rows in counted)
        tables[name] = blurred(table.model_copy(update={"columns": columns}), federation.min_count)
        returns[name] = {c.name: rows[2].sum() / max(1, rows[0].sum()) for c, rows in counted}
        # In related tables, rows without an order are a set, such as a stay's diagnoses.
        if name in draft.layout.order or (draft.layout.is_one_table and name == ROWS):
            endings[name] = {c.name: codes for c, rows in counted if (codes := _endings(*rows[:2]))}
    schema = RelatedSchema(
        layout=draft.layout, tables=tables, endings=endings, history_attempts=_HISTORY_ATTEMPTS
    )
    return with_code_columns(schema, returns)


def _recounted(column: Column, rows: np.ndarray) -> Column:
    """The rows whose codes the sites withheld are shared out as the people were."""
    people = np.array(column.counts)
    counts = np.where(people > 0, (rows[:-1] + rows[-1] * people / people.sum()).clip(min=0.1), 0)
    return column.model_copy(update={"counts": tuple(counts.round(1).tolist())})


def _endings(rows: np.ndarray, followed: np.ndarray) -> tuple[int, ...]:
    chance_of_last = 1 - followed.sum() / max(1, rows.sum())
    is_ending = (followed <= _TOLERANCE * rows) & (rows * -np.log(chance_of_last) >= _EVIDENCE)
    return tuple(np.flatnonzero(is_ending[:-1]).tolist())
