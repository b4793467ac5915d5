"""The sums for one step of Newton's method."""

import numpy as np

from fedgen.analysis import likelihoods
from fedgen.analysis.asking import AnalysisQuery, NamedSums
from fedgen.analysis.cases import Cases
from fedgen.analysis.design import design_matrix
from fedgen.analysis.limits import cell_people, check_cells, check_size


class NewtonSums(AnalysisQuery):
    coefficients: tuple[float, ...]
    is_clustered: bool = False

    def count(self, cases: Cases, min_count: int) -> NamedSums:
        study, cases, beta = self.study, cases.complete(), np.array(self.coefficients)
        people, person = np.unique(cases.people, return_inverse=True)
        if min_count > 1:
            check_cells(study, cell_people(study, cases), min_count)
            check_size(study, len(beta), len(people))
        x, y = design_matrix(study, cases), cases.values[:, study.outcomes[0]]
        if study.method == "cox":
            found = likelihoods.cox(x, y, cases.events(study), beta)
        else:
            outcome = study.variables[study.outcomes[0]]
            if study.method == "linear":
                y = (y - outcome.centre) / outcome.scale
            elif study.method == "logistic":
                y = cases.events(study)
            found = likelihoods.generalised_linear(study.method, x, y, beta)
        sums = {
            "value": np.array([found.value]),
            "gradient": found.gradient,
            "information": found.information,
        }
        if self.is_clustered:
            by_person = np.zeros((len(people), len(beta)))
            np.add.at(by_person, person, found.scores)
            sums["spread"] = by_person.T @ by_person
        return sums


QUERY = NewtonSums
