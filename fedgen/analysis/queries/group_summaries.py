"""By group, the counts of each category and the moments of each number."""

import numpy as np

from fedgen.analysis.asking import AnalysisQuery, NamedSums
from fedgen.analysis.cases import Cases
from fedgen.analysis.limits import (
    are_few,
    check_numbers_vary,
    described_terms,
    hidden_cells,
    unusual_people,
)


class GroupSummaries(AnalysisQuery):
    def count(self, cases: Cases, min_count: int) -> NamedSums:
        study, all_rows = self.study, len(cases.people)
        if study.terms:
            cases = cases.take(~np.isnan(cases.values[:, study.terms[0][0]]))
        # The last group is for values that are no level.
        groups, size = cases.groups(study), len(study.group_names) + 1
        people, rows = cases.people_by(groups, size), len(groups)
        if are_few(people, min_count).any():
            raise study.error((), f"A group has fewer than {min_count} people.")
        sums = {"groups": people, "rows": np.array([rows, all_rows - rows, rows > 0])}
        sums |= unusual_people(study, cases, described_terms(study))
        check_numbers_vary(study, sums, described_terms(study), min_count)
        members = [cases.take(groups == group) for group in range(size - 1)]
        for place in study.outcomes:
            summaries = [self._summary(group, place, min_count) for group in members]
            sums[f"variable {place}"] = np.stack(summaries)
        return sums

    def _summary(self, cases: Cases, place: int, min_count: int) -> np.ndarray:
        """For each level and for other values: is it hidden, its people, rows, sum and squares."""
        variable = self.study.variables[place]
        cases = cases.take(~np.isnan(cases.values[:, place]))
        codes, size = cases.codes(self.study, place), len(variable.levels) + 1
        people = cases.people_by(codes, size)
        is_hidden = hidden_cells(people, min_count)
        values = (cases.values[:, place] - variable.centre) / variable.scale
        if variable.is_category:
            values = np.zeros(len(values))
        moments = [np.bincount(codes, values**power, size) for power in range(3)]
        shown = np.stack([people, *moments]) * ~is_hidden
        # The filled rows, as the base of percentages, unless they are too few as well.
        filled = np.full(size, len(codes) * (people.sum() >= min_count))
        return np.vstack([is_hidden, shown, filled])


QUERY = GroupSummaries
