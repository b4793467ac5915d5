"""A real site decides for itself which of its columns are identifiers."""

import json
from collections.abc import Iterable

from fedgen.config.settings import Settings
from fedgen.data.identity import UnknownPerson
from fedgen.data.source import source_of
from fedgen.errors import FedgenError, Refusal
from fedgen.files import write_atomically
from fedgen.progress import quiet
from fedgen.site.operator import Operator
from fedgen.tables.person.private import check_person_is_covered
from fedgen.tables.read import column_key, column_specs
from fedgen.tables.read.reading import identifier_columns
from fedgen.tables.site_table import top_of
from fedgen.tables.sources.table import site_dictionary
from fedgen.text.identifiers import header_marks_identifier

# In the run's folder at the site. It saves reading the file twice for each message.
_PASSED_FILE, _PERSON_FILE = "declared.json", "person-checked"


def check_declarations(settings: Settings, operator: Operator) -> None:
    """`data.columns` may not turn an identifier into data, unless the operator allows it."""
    keys = _declared_as_data(settings, operator)
    passed, text = settings.output_dir / _PASSED_FILE, json.dumps(sorted(keys))
    if keys and not (passed.exists() and passed.read_text() == text):
        _refuse(identifier_columns(operator.data_path, keys))
        write_atomically(passed, text)


def check_private_declarations(settings: Settings, operator: Operator) -> None:
    """By the headers alone, since a refusal that depends on the rows has no noise."""
    keys = _declared_as_data(settings, operator)
    declared = (name for name in settings.data.columns or {} if column_key(name) in keys)
    _refuse(name for name in declared if header_marks_identifier(name, 0, 0))
    _check_who_names_person(settings, operator)
    _check_person(settings, operator)


def _declared_as_data(settings: Settings, operator: Operator) -> set[str]:
    specs = column_specs(settings.data.columns)
    keys = {key for key, spec in specs.items() if not spec.is_withheld}
    return keys - set(map(column_key, operator.not_identifiers.splitlines()))


def _check_who_names_person(settings: Settings, operator: Operator) -> None:
    data = settings.data
    # If the run could group rows as it likes, one person could replace another in a group. That
    # moves a count further than the noise allows for.
    is_grouped = data.person or data.name == "tables"
    if operator.max_epsilon is None or not is_grouped:
        return
    only = f"Site {operator.site_name} has --max-epsilon, so only it can say who a person is."
    if not site_dictionary(operator.data_path, operator.statement).person:
        asked = f"data.person={data.person}" if data.person else "related tables"
        raise Refusal(f"{only} For {asked} it needs --person, or `person` in its dictionary.")
    if data.keys:
        raise Refusal(f"{only} It takes keys from its headers or its database, not from data.keys.")


def _check_person(settings: Settings, operator: Operator) -> None:
    """The one refusal that the rows decide. Going on would protect each row, and not its person."""
    data, passed = settings.data, settings.output_dir / _PERSON_FILE
    if passed.exists() or data.person or data.one_row_per_person or not data.is_users_own:
        return
    source = source_of(data, operator.statement)
    try:
        with quiet():
            exact, private = top_of(source.load_leniently()), top_of(source.load_each_row())
        check_person_is_covered(exact, private)
    except UnknownPerson as error:
        raise Refusal(str(error)) from None
    except FedgenError:  # A private site reads files that the exact reader refuses.
        pass
    write_atomically(passed, "")


def _refuse(names: Iterable[str]) -> None:
    for name in names:
        raise Refusal(
            f"This site takes column {name!r} for an identifier, and data.columns declares it "
            f"otherwise. If its values may leave, the site needs --not-identifier {name!r}."
        )
