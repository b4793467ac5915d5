"""One analysis, from its first exchange to its table."""

from typing import NamedTuple

import pandas as pd

from fedgen.analysis.asking import Ask, NamedSums
from fedgen.analysis.curves import survival_curves
from fedgen.analysis.first_table import first_table
from fedgen.analysis.limits import check_cells, check_numbers_vary, checked_terms, described_terms
from fedgen.analysis.queries.group_summaries import GroupSummaries
from fedgen.analysis.queries.level_people import LevelPeople
from fedgen.analysis.regression import regress
from fedgen.analysis.study import Study, level_name
from fedgen.errors import FedgenError


class Analysed(NamedTuple):
    # With only the levels that the rows have.
    study: Study
    # Its `attrs` say which rows it rests on.
    table: pd.DataFrame


def answer(study: Study, ask: Ask, min_count: int, *, is_robust: bool = False) -> Analysed:
    """With `is_robust`, errors are the sandwich's even where each person has one row."""
    is_table = study.method == "describe"
    counts = ask(GroupSummaries(study=study) if is_table else LevelPeople(study=study))
    rows, left_out, sites = (round(count) for count in counts["rows"])
    if not rows:
        raise FedgenError("Every row has an empty cell in one of the formula's columns.")
    people = round(counts["groups" if is_table else "people"].sum())
    facts: dict[str, object] = {"rows": rows, "left_out": left_out, "people": people}
    if is_table:
        check_numbers_vary(study, counts, described_terms(study), min_count)
        table = first_table(study, counts, min_count)
    else:
        check_cells(study, counts, min_count)
        study, outcome = _with_held_levels(study, counts), study.variables[study.outcomes[-1]]
        if outcome.yes is not None:
            facts["event"] = f"{outcome.label} == {level_name(outcome.yes)}"
            if not counts["events"][1] or (study.method == "logistic" and not counts["events"][0]):
                raise FedgenError(f"{outcome.label} is the same in all rows that are used.")
        if study.method == "survival":
            table = survival_curves(study, ask, counts, min_count)
        else:
            table = regress(study, ask, counts, is_clustered=is_robust or rows > people)
    table.attrs = facts | {"sites": sites}
    return Analysed(study, table)


def _with_held_levels(study: Study, people: NamedSums) -> Study:
    variables = list(study.variables)
    for number, term in enumerate(checked_terms(study)):
        variable, counts = variables[term[0]], people[f"term {number}"]
        if len(term) > 1 or not variable.is_category:
            continue
        if counts[-1]:
            raise study.error(
                term,
                f"{variable.label} has levels that too few people hold for the sites to name them. "
                "Leave the term out, or merge levels with `codes` in the dictionaries.",
            )
        levels = tuple(level for level, n in zip(variable.levels, counts, strict=False) if n)
        if len(levels) < 2 and study.method != "survival":
            raise study.error(term, f"{variable.label} is the same in all rows that are used.")
        variables[term[0]] = variable.model_copy(update={"levels": levels})
    return study.model_copy(update={"variables": tuple(variables)})
