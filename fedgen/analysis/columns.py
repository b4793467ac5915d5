"""The agreed columns that a formula can name."""

from contextlib import AbstractContextManager, nullcontext

from fedgen.analysis.formula import ModelFormula
from fedgen.analysis.planning import Address, locate, plan
from fedgen.analysis.study import Study
from fedgen.learning.schema import Schema
from fedgen.progress import quiet
from fedgen.protocol.federation import Federation
from fedgen.related.agreement import about_table
from fedgen.related.layout import Layout
from fedgen.related.schema import RelatedSchema
from fedgen.related.shared_layout import agree_layout
from fedgen.tables.agree.agreement import agree_columns
from fedgen.tables.agree.headers import Agreed
from fedgen.tables.agree.styles import with_input_style
from fedgen.tables.agree.surveys.exact import estimate_columns
from fedgen.tables.columns import Column
from fedgen.tables.schema import TableSchema
from fedgen.tables.site_table import ColumnSelection


def plan_by_schema(formula: ModelFormula, schema: Schema) -> Study:
    tables: dict[str | None, TableSchema]
    if isinstance(schema, RelatedSchema):
        tables, layout = dict(schema.tables.items()), schema.layout
    else:
        assert isinstance(schema, TableSchema)
        tables, layout = {None: schema}, None
    columns = {
        Address(name, column.name): column
        for name, table in tables.items()
        for column in table.user_columns
    }
    return plan(formula, columns, layout)


def plan_by_survey(formula: ModelFormula, federation: Federation) -> Study:
    """Without a schema. The sites tell their headers, and values of the formula's columns only."""
    layout = agree_layout(federation) if federation.settings.data.modality == "related" else None
    tables: list[str | None] = [*layout.tree] if layout else [None]
    agreed: dict[Address, Agreed] = {}
    for table in tables:
        with _about(federation, layout, table):
            agreed |= {Address(table, n): found for n, found in agree_columns(federation).items()}
    kinds = {address: found.kind for address, found in agreed.items()}
    named = [locate(factor.column, kinds) for factor in formula.factors]
    columns: dict[Address, Column] = {}
    for table in dict.fromkeys(address.table for address in named):
        asked = {address.column: agreed[address] for address in named if address.table == table}
        selection = ColumnSelection(kinds={name: found.kind for name, found in asked.items()})
        with _about(federation, layout, table):
            with quiet():  # Its notices are about samples, and an analysis takes cells as they are.
                surveyed = estimate_columns(federation, selection, asked, None)
            for column in with_input_style(federation, list(surveyed), asked):
                columns[Address(table, column.name)] = column
    return plan(formula, columns, layout)


def _about(
    federation: Federation, layout: Layout | None, table: str | None
) -> AbstractContextManager[None]:
    return about_table(federation, layout, str(table)) if layout else nullcontext()
