"""From a formula and the agreed columns to a `Study`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fedgen.analysis.formula import Factor, ModelFormula
from fedgen.analysis.study import MAX_LEVELS, Study, Variable, level_name
from fedgen.errors import FedgenError
from fedgen.related.layout import ROWS, Layout
from fedgen.tables.columns import CategoryColumn, Column, NumberColumn
from fedgen.tables.kinds import Kind
from fedgen.text.cells import YES_TEXTS
from fedgen.text.headers import column_key, find_column
from fedgen.text.rounding import on_grid


class Address(NamedTuple):
    # None for a flat table.
    table: str | None
    column: str


def locate(name: str, kinds: Mapping[Address, Kind]) -> Address:
    """The column that a formula means by `name`, which may begin with its table."""
    full = {f"{at.table}.{at.column}" if at.table else at.column: at for at in kinds}
    found = [at for at in kinds if column_key(at.column) == column_key(name)]
    if len(found) > 1:
        choices = " or ".join(f"{at.table}.{at.column}" for at in found)
        raise FedgenError(f"Several tables have a column {name!r}. Write {choices}.")
    address = found[0] if found else full[find_column(name, full, "The data")]
    kind = kinds[address]
    if kind.is_withheld:
        raise FedgenError(
            f"The sites withhold {name!r}, so no analysis can name it. If it identifies nobody, "
            "the sites can give it a `kind` in their dictionaries."
        )
    if kind.is_empty:
        raise FedgenError(f"{name!r} is empty at every site.")
    if kind.is_moment:
        raise FedgenError(
            f"{name!r} holds {kind.plural}, and an analysis takes numbers and categories. "
            "A site's dictionary can compute a number from it."
        )
    return address


# A value with this share of the rows may be all but a few people's in some group.
_USUAL_SHARE = 0.05


def plan(formula: ModelFormula, columns: Mapping[Address, Column], layout: Layout | None) -> Study:
    kinds = {address: column.kind for address, column in columns.items()}
    factors, variables = formula.factors, []
    for factor in factors:
        address = locate(factor.column, kinds)
        variables.append(_variable(formula, factor, address.table, columns[address]))
    places = [(variable.table, variable.column) for variable in variables]
    for outcome in map(factors.index, formula.outcomes):
        if formula.method != "describe" and places.count(places[outcome]) > 1:
            raise FedgenError(f"{variables[outcome].column!r} stands twice in the formula.")
    terms = [tuple(map(factors.index, term)) for term in formula.terms]
    study = Study(
        method=formula.method,  # type: ignore[arg-type]
        variables=tuple(variables),
        outcomes=tuple(map(factors.index, formula.outcomes)),
        terms=_in_statsmodels_order(terms, variables),
        layout=layout,
        table=_lowest_table({str(v.table) for v in variables}, layout) if layout else None,
    )
    _check_margins(study)
    return study


def _variable(formula: ModelFormula, factor: Factor, table: str | None, column: Column) -> Variable:
    method, is_outcome = formula.method, factor in formula.outcomes
    is_event = method in ("logistic", "cox", "survival") and factor == formula.outcomes[-1]
    is_group = method in ("survival", "describe") and not is_outcome
    is_category = factor.as_category or is_event or is_group or column.kind.is_category
    variable = Variable(
        label=f"C({factor.column})" if factor.as_category else factor.column,
        column=column.name,
        table=table,
        kind=column.kind,
        is_category=is_category,
    )
    if is_category and is_outcome and not is_event and method != "describe":
        raise FedgenError(f"{method} needs a number as {factor.column!r}, which is a category.")
    if is_category:
        if not (levels := levels_of(column)):
            raise FedgenError(
                f"{factor.column!r} cannot be a category: it needs from 1 to {MAX_LEVELS} values "
                "that data.min_count people hold."
            )
        yes = _yes(method, factor, levels) if is_event else None
        return variable.model_copy(update={"levels": levels, "yes": yes})
    assert isinstance(column, NumberColumn)
    middles = (np.array(column.lows) + column.highs) / 2
    weights = np.array(column.counts[:-1]) + 1e-9
    centre = float(np.average(middles, weights=weights))
    variance = np.average((middles - centre) ** 2, weights=weights)
    is_usual = np.equal(column.lows, column.highs) & (weights > _USUAL_SHARE * weights.sum())
    update: dict[str, object] = {
        "centre": centre,
        "scale": float(np.sqrt(variance)) or abs(centre) or 1.0,
        "usual": (0.0, *middles[is_usual].tolist()),
    }
    if method == "survival":
        update["bins"] = tuple(zip(column.lows, column.highs, strict=True))
    elif column.lows == column.highs and len(column.lows) <= 2:
        update["levels"] = column.lows
    return variable.model_copy(update=update)


def levels_of(column: Column) -> tuple[str, ...] | tuple[float, ...]:
    """The values that the column may hold, or none if they are too many."""
    if isinstance(column, CategoryColumn):
        ordered = [value for value in column.order if value in column.values]
        values = (*ordered, *sorted(set(column.values) - set(ordered)))
        return values if len(values) <= MAX_LEVELS and not column.form else ()
    assert isinstance(column, NumberColumn)
    numbers: list[float] = []
    for low, high in zip(column.lows, column.highs, strict=True):
        if high - low > column.step * MAX_LEVELS:
            return ()
        count = 1 + round((high - low) / (column.step or 1))
        numbers += on_grid(np.linspace(low, high, count), column.step).tolist()
    return tuple(numbers) if len(numbers) <= MAX_LEVELS else ()


def _yes(method: str, factor: Factor, levels: Iterable[str | float]) -> str | float:
    by_name = {level_name(level): level for level in levels}
    names = list(by_name)
    listed = ", ".join(names[:10])
    if factor.value is not None:
        if factor.value not in by_name:
            raise FedgenError(f"{factor.column!r} has no value {factor.value!r}. It has: {listed}.")
        return by_name[factor.value]
    agreeing = [name for name in names if name.casefold() in YES_TEXTS]
    is_one_of_two = len(names) <= 2 and set(names) != {"1", "2"}
    if is_one_of_two and agreeing:
        return by_name[agreeing[0]]
    # The wrong one of two only turns a logistic model's signs, but it would spoil a survival time.
    if len(names) == 2 and method == "logistic":
        return by_name[names[1]]
    raise FedgenError(
        f"{method} needs a yes-or-no outcome, and {factor.column!r} has the values {listed}. "
        f"Say which one is the event, as in {factor.column} == {names[-1]}."
    )


def _in_statsmodels_order(
    terms: list[tuple[int, ...]], variables: list[Variable]
) -> tuple[tuple[int, ...], ...]:
    """Terms with the same numbers stand together, and those of categories alone come first."""
    by_numbers: dict[frozenset[int], list[tuple[int, ...]]] = {frozenset(): []}
    for term in terms:
        numbers = frozenset(place for place in term if not variables[place].is_category)
        by_numbers.setdefault(numbers, []).append(term)
    return tuple(term for alike in by_numbers.values() for term in sorted(alike, key=len))


def _check_margins(study: Study) -> None:
    """A level is compared with the first one, which the term without that category stands for."""
    present = {frozenset(), *map(frozenset, study.terms)}
    for term in study.terms:
        for place in term:
            rest = tuple(other for other in term if other != place)
            if study.variables[place].is_category and frozenset(rest) not in present:
                raise FedgenError(
                    f"{study.label(term)} needs the term {study.label(rest)} too. "
                    "Write * in place of the colon."
                )


def _lowest_table(tables: set[str], layout: Layout) -> str:
    if layout.is_one_table:
        return ROWS
    for table in tables:
        if tables <= {table, *layout.ancestors(table)}:
            return table
    raise FedgenError(
        "A formula takes the columns of one table and of its ancestors, and this one has "
        f"columns of {' and '.join(sorted(tables))}."
    )
