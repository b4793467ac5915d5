"""The rows that an analysis can use, and the people behind each of its levels."""

import numpy as np

from fedgen.analysis.asking import AnalysisQuery, NamedSums
from fedgen.analysis.cases import Cases
from fedgen.analysis.limits import cell_people, check_cells
from fedgen.errors import Refusal


class LevelPeople(AnalysisQuery):
    def count(self, cases: Cases, min_count: int) -> NamedSums:
        study, used = self.study, cases.complete()
        people = cell_people(study, used)
        check_cells(study, people, min_count)
        if study.method in ("poisson", "cox", "survival"):
            first = study.outcomes[0]
            if (used.values[:, first] < 0).any():
                label = study.variables[first].label
                raise Refusal(f"{study.method} takes no negative values, and {label} has some.")
        rows = len(used.people)
        return people | {"rows": np.array([rows, len(cases.people) - rows, rows > 0])}


QUERY = LevelPeople
