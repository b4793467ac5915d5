"""The agreement under `privacy=dp`: columns from noisy counts, and only the declared rules."""

from fedgen.config.settings import Settings
from fedgen.protocol.federation import Federation
from fedgen.tables.agree.agreement import shared_headers, shared_target
from fedgen.tables.agree.found_rules import FoundRules
from fedgen.tables.agree.surveys.private import private_columns
from fedgen.tables.queries.column_names import ColumnNames
from fedgen.tables.rules.declared import read_declared, rule_error, with_headers
from fedgen.tables.rules.kinds import Rule
from fedgen.tables.schema import TableSchema


def agree(federation: Federation) -> TableSchema:
    declared = read_private_rules(federation.settings)
    headers, names = shared_headers(federation, ColumnNames())
    target = shared_target(federation, names)
    rules = FoundRules(with_headers(declared, names))
    columns = private_columns(federation, headers, names, target)
    schema = TableSchema(columns=tuple(columns), target=target)
    return rules.added_to(schema, federation.settings.data)


def read_private_rules(settings: Settings) -> list[Rule]:
    """Before any site is asked, so that a typing error costs no privacy budget."""
    rules = read_declared(settings)
    for rule in rules:
        if rule.needs_exact_counts:
            raise rule_error(
                rule,
                "needs exact counts from the rows, which privacy=dp does not let out. Orders and "
                "formulas need none, and can stay.",
            )
    return rules
