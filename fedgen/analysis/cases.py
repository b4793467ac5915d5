"""The rows of an analysis as numbers, with the person of each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgen.analysis.study import Study, Variable
from fedgen.data.identity import people_of
from fedgen.data.rows import Rows
from fedgen.errors import Refusal
from fedgen.related.joined import Joined
from fedgen.related.keys import parent_rows
from fedgen.related.layout import ROWS
from fedgen.related.people import as_people
from fedgen.tables.person.withholding import without_identifiers
from fedgen.tables.read import Table, column_key
from fedgen.tables.site_table import top_of
from fedgen.text.numbers import as_numbers
from fedgen.text.spellings import respelled


class Cases(NamedTuple):
    # (rows, variables), with NaN for an empty cell. A category is the place of its level, and
    # any other value has the place after the last.
    values: np.ndarray
    people: np.ndarray

    def take(self, rows: np.ndarray) -> "Cases":
        return Cases(self.values[rows], self.people[rows])

    def complete(self) -> "Cases":
        return self.take(~np.isnan(self.values).any(axis=1))

    def codes(self, study: Study, place: int) -> np.ndarray:
        """The place of each row's level, also for a number that has levels."""
        variable, values = study.variables[place], self.values[:, place]
        if not variable.levels:
            return np.zeros(len(values), int)
        return (values if variable.is_category else _level_places(values, variable)).astype(int)

    def events(self, study: Study) -> np.ndarray:
        variable = study.variables[study.outcomes[-1]]
        is_yes = np.array([*(level == variable.yes for level in variable.levels), False])
        return is_yes[self.codes(study, study.outcomes[-1])]

    def groups(self, study: Study) -> np.ndarray:
        return self.codes(study, study.terms[0][0]) if study.terms else np.zeros_like(self.people)

    def people_by(self, cells: np.ndarray, size: int) -> np.ndarray:
        """How many different people each cell holds."""
        pairs = np.unique(self.people.astype(np.int64) * size + cells)
        return np.bincount(pairs % size, minlength=size)


def read_cases(study: Study, rows: Rows) -> Cases:
    if study.layout is None:
        return cases_of_table(study, without_identifiers(top_of(rows)), people_of(rows))
    tables = as_people(rows).tables
    if study.layout.is_one_table:
        people = parent_rows(tables, study.layout.links[0])
        cases = cases_of_table(study, without_identifiers(tables[ROWS]), people.clip(min=0))
        cases.values[people < 0] = np.nan
        return cases
    return cases_of_tree(study, tables)


def cases_of_table(study: Study, table: Table, people: np.ndarray) -> Cases:
    return Cases(np.stack([_numbers(table, v) for v in study.variables], axis=1), people)


def cases_of_tree(study: Study, tables: Mapping[str, Table]) -> Cases:
    assert study.layout is not None and study.table is not None
    joined, columns = Joined(tables, study.layout), []
    for variable in study.variables:
        numbers = _numbers(joined.data_table(str(variable.table)), variable)
        if variable.table != study.table:
            numbers = numbers[joined.rows_above(study.table, str(variable.table))]
        columns.append(numbers)
    people = joined.people[study.table]
    # Rows that join no parent count as rows with empty cells.
    padding = (0, len(tables[study.table]) - len(people))
    values = np.pad(np.stack(columns, axis=1), (padding, (0, 0)), constant_values=np.nan)
    return Cases(values, np.pad(people, padding))


def _numbers(table: Table, variable: Variable) -> np.ndarray:
    name = variable.column
    if column_key(name) in table.withheld or not variable.kind.is_modelled:
        raise Refusal(f"This site withholds {name!r}, so no analysis can name it.")
    if table.lacks(name, variable.kind):
        return np.full(len(table), np.nan)
    cells = table.as_kinds({name: variable.kind}).frame[name]
    if variable.kind.is_ordered:
        numbers = as_numbers(cells)
        return _level_places(numbers, variable) if variable.is_category else numbers
    texts = respelled(cells.astype(object), variable.level_names)
    places = pd.Index(variable.levels, dtype=object).get_indexer(texts)
    return np.where(cells.isna(), np.nan, np.where(places < 0, len(variable.levels), places))


def _level_places(numbers: np.ndarray, variable: Variable) -> np.ndarray:
    places = np.where(np.isnan(numbers), np.nan, len(variable.levels))
    for place, level in enumerate(np.array(variable.levels, float)):
        places[np.isclose(numbers, level, rtol=1e-13, atol=0)] = place
    return places
