"""The disclosure limits of an analysis.

A site applies them to its own rows, unless its reply is masked. The coordinator applies them to
the totals.
"""

import math

import numpy as np

from fedgen.analysis.cases import Cases
from fedgen.analysis.study import Study

_PEOPLE_A_TERM = 3

# Each has the places of its variables.
TermIndices = list[tuple[int, ...]]


def cell_people(study: Study, cases: Cases) -> dict[str, np.ndarray]:
    """The people in each cell of `checked_terms`. The last cell of an axis is for other values."""
    counts = {}
    for number, term in enumerate(checked_terms(study)):
        counts[f"term {number}"] = _people_in_cells(study, cases, term)
    if study.variables[study.outcomes[-1]].yes is not None:
        counts["events"] = cases.people_by(cases.events(study).astype(int), 2)
    counts["people"] = np.array([len(np.unique(cases.people))])
    return counts | unusual_people(study, cases, checked_terms(study))


def unusual_people(study: Study, cases: Cases, terms: TermIndices) -> dict[str, np.ndarray]:
    """Returns, for each usual value of a term's number, the people in each cell who have another.

    The sums of a number that is the same for all but a few would be those of the few.
    """
    counts = {}
    for number, term in enumerate(terms):
        numeric = [place for place in term if not study.variables[place].levels]
        if not numeric:
            continue
        values = cases.values[:, numeric].prod(axis=1)
        usual = study.variables[numeric[0]].usual if len(numeric) == 1 else (0.0,)
        by_value = []
        for value in usual:
            others = cases.take(~np.isnan(values) & ~np.isclose(values, value, rtol=1e-12, atol=0))
            by_value.append(_people_in_cells(study, others, term).ravel())
        counts[f"unusual {number}"] = np.concatenate(by_value)
    return counts


def _people_in_cells(study: Study, cases: Cases, term: tuple[int, ...]) -> np.ndarray:
    shape = [len(study.variables[place].levels) + 1 for place in term]
    cells = np.ravel_multi_index([cases.codes(study, place) for place in term], shape)
    return cases.people_by(cells, math.prod(shape)).reshape(shape)


def described_terms(study: Study) -> TermIndices:
    """Each variable of a first table, with its groups."""
    groups = study.terms[0] if study.terms else ()
    return [(place, *groups) for place in study.outcomes]


def checked_terms(study: Study) -> TermIndices:
    """Each variable but a yes-or-no outcome, and each interaction."""
    singles = [(place,) for place, v in enumerate(study.variables) if v.yes is None]
    return [*singles, *(term for term in study.terms if len(term) > 1)]


def check_cells(study: Study, people: dict[str, np.ndarray], min_count: int) -> None:
    few = f"fewer than {min_count} people"
    if are_few(people["people"], min_count).any():
        raise study.error((), f"The rows without an empty cell are those of {few}.")
    if "events" in people and are_few(people["events"], min_count).any():
        label = study.label(study.outcomes[-1:])
        raise study.error((), f"One of the two outcomes of {label} rests on {few}.")
    for number, term in enumerate(checked_terms(study)):
        if are_few(people[f"term {number}"], min_count).any():
            raise study.error(
                term,
                f"{'A level' if len(term) == 1 else 'A cell'} of {study.label(term)} rests on "
                f"{few}. Leave the term out, or merge levels with `codes` in the dictionaries.",
            )
    check_numbers_vary(study, people, checked_terms(study), min_count)


def check_numbers_vary(
    study: Study, people: dict[str, np.ndarray], terms: TermIndices, min_count: int
) -> None:
    """`people` holds `unusual_people` of these terms."""
    for number, term in enumerate(terms):
        if are_few(people.get(f"unusual {number}", np.zeros(0)), min_count).any():
            where = " in one of its cells" if len(term) > 1 else ""
            problem = f"{study.label(term)} differs for fewer than {min_count} people{where}."
            raise study.error(term, problem)


def check_size(study: Study, terms: int, people: int) -> None:
    if 0 < people < _PEOPLE_A_TERM * terms:
        raise study.error((), f"The model has {terms} terms, more than a third of the people.")


def are_few(people: np.ndarray, min_count: int) -> np.ndarray:
    return (people > 0) & (people < min_count)


def hidden_cells(people: np.ndarray, min_count: int) -> np.ndarray:
    """The small cells, and if need be one more, so that the total does not give them away."""
    is_hidden = are_few(people, min_count)
    is_shown = (people > 0) & ~is_hidden
    if 0 < people[is_hidden].sum() < min_count and is_shown.any():
        is_hidden[np.where(is_shown, people, np.inf).argmin()] = True
    return is_hidden
