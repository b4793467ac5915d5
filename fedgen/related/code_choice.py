"""Chooses each table's column of codes."""

from collections.abc import Mapping

from fedgen.related.schema import RelatedSchema
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.rules.plan import RulePlan

# The row before is all the memory that a column of fewer values needs.
_MANY_VALUES = 12
# And a column to whose earlier values fewer rows than this share go back.
_MANY_RETURNS = 0.1


def with_code_columns(
    schema: RelatedSchema, returns: Mapping[str, Mapping[str, float]]
) -> RelatedSchema:
    """It is the category with the most values, and moves to the front of its table.

    `returns` has, by table and column, the share of rows that go back to an earlier value.
    """
    tables, coded = dict(schema.tables), []
    for name in schema.layout.tree[1:]:
        table, layout = schema.tables[name], schema.layout
        usable = {*layout.data_columns(name)} - {*table.partial}
        candidates = [c for c in table.columns if c.name in usable and holds_codes(c)]
        # Of a code and its label, the one that a rule sets from the other comes second.
        ruled = RulePlan(table.rules.rules).is_computed
        code = max(candidates, key=lambda c: (c.missing, not ruled(c.name)), default=None)
        if code is None or name in layout.singles or len(table.columns) == 1:
            continue
        columns = (code, *(column for column in table.columns if column is not code))
        tables[name] = table.model_copy(update={"columns": columns})
        coded.append(name)
    if len(coded) == 1 and schema.layout.has_sequence(name := coded[0]):
        # Such as an employer, which follows from the row before and from the row's own date.
        is_rarely_back = returns[name][tables[name].columns[0].name] < _MANY_RETURNS
        if is_rarely_back:
            return schema
    return RelatedSchema.model_validate(dict(schema) | {"tables": tables, "coded": tuple(coded)})


def holds_codes(column: Column) -> bool:
    is_numbered = isinstance(column, NumberColumn) and column.holds_codes
    return (is_numbered or isinstance(column, CategoryColumn)) and column.missing >= _MANY_VALUES
