"""Reads the text of an analysis. It is split into names and signs, and never run."""

import itertools
import re
from typing import NamedTuple

from fedgen.errors import FedgenError

EXAMPLES = {
    "linear": "linear: pressure ~ age + sex",
    "logistic": "logistic: died ~ age + sex * ventilated",
    "poisson": "poisson: visits ~ age + C(grade)",
    "cox": "cox: days, event ~ arm + age",
    "survival": "survival: days, event ~ arm",
    "describe": "describe: age + sex ~ arm",
}
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_FACTOR = re.compile(rf"C\(\s*(?P<category>{_NAME})\s*\)|(?P<name>{_NAME})")
_MOST_IN_A_PRODUCT = 4


class Factor(NamedTuple):
    column: str
    # Whether it was written as C(column).
    as_category: bool = False
    # Of a yes-or-no outcome that was written as `column == value`.
    value: str | None = None


ModelTerm = tuple[Factor, ...]


class ModelFormula(NamedTuple):
    method: str
    outcomes: tuple[Factor, ...]
    terms: tuple[ModelTerm, ...]

    @property
    def factors(self) -> list[Factor]:
        """Each once, the outcomes first."""
        return list(dict.fromkeys([*self.outcomes, *itertools.chain(*self.terms)]))


def parse_formula(text: str) -> ModelFormula:
    method, _, rest = str(text).partition(":")
    method = method.strip().lower()
    if method not in EXAMPLES:
        raise FedgenError(
            f"An analysis begins with one of {', '.join(EXAMPLES)} and a colon, "
            f"as in {EXAMPLES['logistic']!r}. This one is {text!r}."
        )
    try:
        return _parse(method, rest)
    except ValueError as error:
        raise FedgenError(
            f"Cannot read the analysis {text!r}: {error}. An example is {EXAMPLES[method]!r}."
        ) from None


def _parse(method: str, text: str) -> ModelFormula:
    sides = _split(text, "~")
    if len(sides) != 2:
        raise ValueError("it needs one ~. For no terms or groups, end it with ~ 1")
    if method == "describe":
        outcomes = tuple(dict.fromkeys(map(_factor, _split(sides[0], "+"))))
    else:
        *firsts, last = _split(sides[0], ",")
        if len(firsts) != (method in ("cox", "survival")):
            raise ValueError("the left of ~ has the wrong number of columns")
        is_yes_or_no = method not in ("linear", "poisson")
        outcomes = (*map(_factor, firsts), _event(last) if is_yes_or_no else _factor(last))
    terms: dict[frozenset[Factor], ModelTerm] = {}
    for summand in _split(sides[1], "+"):
        for term in _expanded(summand) if summand != "1" else []:
            terms.setdefault(frozenset(term), term)
    formula = ModelFormula(method, outcomes, tuple(terms.values()))
    if method in ("survival", "describe") and sum(map(len, formula.terms)) > 1:
        raise ValueError("the right of ~ takes one column of groups, or 1")
    if method == "cox" and not terms:
        raise ValueError("the right of ~ needs a column")
    left = {factor.column for factor in outcomes}
    if both := left & {factor.column for term in formula.terms for factor in term}:
        raise ValueError(f"{min(both)} is on both sides of ~")
    return formula


def _expanded(product: str) -> list[ModelTerm]:
    """`a * b` is `a`, `b` and `a:b`."""
    parts = [tuple(map(_factor, _split(part, ":"))) for part in _split(product, "*")]
    if sum(map(len, parts)) > _MOST_IN_A_PRODUCT:
        raise ValueError(f"an interaction takes at most {_MOST_IN_A_PRODUCT} columns")
    terms: list[ModelTerm] = []
    for part in parts:
        terms += [part, *(term + part for term in terms)]
    return [tuple(dict.fromkeys(term)) for term in terms]


def _event(text: str) -> Factor:
    column, *value = _split(text, "==")
    if len(value) > 1:
        raise ValueError("an outcome takes one ==")
    return _factor(column)._replace(value=value[0].strip("`'\"") if value else None)


def _factor(text: str) -> Factor:
    if (match := _FACTOR.fullmatch(text)) is None:
        raise ValueError(
            f"{text!r} is no column. A formula has names, C(name), +, * and :, "
            "and a name with spaces or signs goes in backticks"
        )
    return Factor((match["category"] or match["name"]).strip("`"), bool(match["category"]))


def _split(text: str, sign: str) -> list[str]:
    """At each sign that is outside backticks."""
    outside = r"(?=(?:[^`]*`[^`]*`)*[^`]*$)"
    return [part.strip() for part in re.split(re.escape(sign) + outside, text)]
