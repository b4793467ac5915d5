"""Newton's method on the sites' totals."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from fedgen.analysis.asking import LARGEST_SUM, Ask, NamedSums
from fedgen.analysis.design import Regressor, regressors
from fedgen.analysis.limits import check_size
from fedgen.analysis.queries.newton_sums import NewtonSums
from fedgen.analysis.study import MAX_LEVELS, Study, TermError
from fedgen.errors import FedgenError

_MAX_STEPS = 50
# The squared length of the last step, in standard errors.
_TOLERANCE = 1e-9
# The share of a term's information that is its own, below which rounding decides its estimate.
_COLLINEAR = 1e-10


def regress(study: Study, ask: Ask, counts: NamedSums, *, is_clustered: bool) -> pd.DataFrame:
    """`counts` is the total of `LevelPeople`."""
    columns, rows, people = regressors(study), int(counts["rows"][0]), int(counts["people"][0])
    size = len(columns)
    if size > MAX_LEVELS:
        raise FedgenError(f"The model has {size} terms, and the limit is {MAX_LEVELS}.")
    check_size(study, size, people)
    beta, sums = _maximise(study, ask, _start(study, counts, size), is_clustered)
    covariance = np.linalg.inv(sums["information"])
    distribution = stats.norm()
    if is_clustered:
        covariance = covariance @ sums["spread"] @ covariance
        if study.method != "cox":
            covariance *= people / (people - 1) * (rows - 1) / (rows - size)
    elif study.method == "linear":
        covariance *= -2 * sums["value"][0] / (rows - size)
        distribution = stats.t(rows - size)
    estimate, se = _in_users_units(study, columns, beta, covariance)
    margin = distribution.ppf(0.975) * se
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has no error.
        p = 2 * distribution.sf(np.abs(estimate / se))
    table = {"estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin}
    return pd.DataFrame(table | {"p": p}, index=[column.name for column in columns])


def _start(study: Study, counts: NamedSums, size: int) -> np.ndarray:
    beta = np.zeros(size)
    if study.method == "logistic":
        beta[0] = math.log(counts["events"][1] / counts["events"][0])
    elif study.method == "poisson":
        outcome = study.variables[study.outcomes[0]]
        beta[0] = math.log(outcome.centre) if outcome.centre > 0 else 0
    return beta


def _maximise(
    study: Study, ask: Ask, beta: np.ndarray, is_clustered: bool
) -> tuple[np.ndarray, NamedSums]:
    def sums_at(point: np.ndarray) -> NamedSums:
        return ask(NewtonSums(study=study, coefficients=tuple(point), is_clustered=is_clustered))

    sums = sums_at(beta)
    if _overflows(sums):
        raise FedgenError("The sums overflow: a few values lie extremely far from all others.")
    first = sums["information"]
    _check_collinear(study, first)
    step = np.linalg.solve(first, sums["gradient"])
    for _ in range(_MAX_STEPS):
        trial, value = sums_at(beta + step), sums["value"][0]
        if _overflows(trial) or trial["value"][0] < value - 1e-9 * (1 + abs(value)):
            step = step / 2
            continue
        beta, sums = beta + step, trial
        try:
            step = np.linalg.solve(sums["information"], sums["gradient"])
        except np.linalg.LinAlgError:
            raise _runaway(study, step, first, is_separation=True) from None
        if study.method == "linear" and step @ sums["gradient"] < _TOLERANCE:
            return beta + step, sums
        # Only a model that predicts every row's outcome has a likelihood above a half.
        is_perfect = study.method == "logistic" and sums["value"][0] > -math.log(2)
        if is_perfect or step @ sums["gradient"] < _TOLERANCE:
            # Under separation the likelihood levels off while the steps stay long.
            if is_perfect or step @ first @ step > 0.01:
                raise _runaway(study, step, first, is_separation=True)
            return beta + step, sums
    raise _runaway(study, step, first, is_separation=False)


def _overflows(sums: NamedSums) -> bool:
    return not all((np.abs(cells) < LARGEST_SUM / 2).all() for cells in sums.values())


def _check_collinear(study: Study, information: np.ndarray) -> None:
    """Takes the terms out one by one, and names the first that has nothing left."""
    rest = information.copy()
    for place, column in enumerate(regressors(study)):
        if rest[place, place] < _COLLINEAR * max(information[place, place], 1):
            within = " within each site" if study.method == "cox" else ""
            raise study.error(
                column.term,
                f"{column.name} is collinear: in the rows that are used it is constant{within}, "
                "or follows from the terms before it. Leave it out.",
            )
        rest -= np.outer(rest[place], rest[place]) / rest[place, place]


def _runaway(
    study: Study, step: np.ndarray, information: np.ndarray, *, is_separation: bool
) -> TermError:
    columns = regressors(study)
    moves = np.abs(step) * np.sqrt(np.diag(information)) * [bool(c.term) for c in columns]
    column = columns[moves.argmax()]
    if is_separation:
        why = "shows separation: it predicts some rows' outcome exactly, so no estimate is finite"
    else:
        why = f"does not converge in {_MAX_STEPS} steps"
    return study.error(column.term, f"{column.name} {why}. Leave it out, or merge its levels.")


def _in_users_units(
    study: Study, columns: list[Regressor], beta: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Undoes the centres and scales. Returns the estimates and their standard errors."""
    back = np.diag([1 / column.scale for column in columns])
    shift = np.zeros(len(columns))
    if study.method != "cox":
        back[0] -= [column.centre / column.scale for column in columns]
    if study.method == "linear":
        outcome = study.variables[study.outcomes[0]]
        back, shift[0] = back * outcome.scale, outcome.centre
    return back @ beta + shift, np.sqrt(np.diag(back @ covariance @ back.T).clip(min=0))
