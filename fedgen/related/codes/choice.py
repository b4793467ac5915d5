"""Chooses each table's column of codes."""

from fedgen.related.schema import RelatedSchema
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.rules.plan import RulePlan

# The row before is all the memory that a column of fewer values needs.
_MANY_VALUES = 12


def with_code_columns(schema: RelatedSchema) -> RelatedSchema:
    """It is the category with the most values, and moves to the front of its table."""
    tables, coded = dict(schema.tables), []
    for name in schema.layout.tree[1:]:
        table, layout = schema.tables[name], schema.layout
        usable = {*layout.data_columns(name)} - {*table.partial}
        candidates = [c for c in table.columns if c.name in usable and _holds_codes(c)]
        # Of a code and its label, the one that a rule sets from the other comes second.
        ruled = RulePlan(table.rules.rules).is_computed
        code = max(candidates, key=lambda c: (c.missing, not ruled(c.name)), default=None)
        if code is None or name in layout.singles or len(table.columns) == 1:
            continue
        columns = (code, *(column for column in table.columns if column is not code))
        tables[name] = table.model_copy(update={"columns": columns})
        coded.append(name)
    return RelatedSchema.model_validate(dict(schema) | {"tables": tables, "coded": tuple(coded)})


def _holds_codes(column: Column) -> bool:
    is_numbered = isinstance(column, NumberColumn) and column.holds_codes
    return (is_numbered or isinstance(column, CategoryColumn)) and column.missing >= _MANY_VALUES
