"""A study's first table: each column's mean or shares, by group."""

import numpy as np
import pandas as pd

from fedgen.analysis.asking import NamedSums
from fedgen.analysis.limits import are_few, hidden_cells
from fedgen.analysis.study import Study
from fedgen.errors import FedgenError


def first_table(study: Study, sums: NamedSums, min_count: int) -> pd.DataFrame:
    """`sums` is the total of `GroupSummaries`. What rests on too few people is NaN."""
    if are_few(sums["groups"], min_count).any() or sums["groups"][-1]:
        groups = f" of {study.label(study.terms[0])}" if study.terms else ""
        raise FedgenError(f"A group{groups} has fewer than {min_count} people.")
    cells: dict[tuple[str, str], dict[str, float]] = {}
    for place in study.outcomes:
        variable = study.variables[place]
        for number, group in enumerate(study.group_names):
            if not sums["groups"][number]:
                continue
            hidden, people, rows, total, squares, filled = sums[f"variable {place}"][number]
            is_hidden = (hidden > 0) | hidden_cells(people, min_count)
            if variable.is_category:
                for level, name in enumerate([*variable.level_names, "other"]):
                    n = np.nan if is_hidden[level] else rows[level]
                    share = n / filled[level] if filled[level] else np.nan
                    cells[f"{variable.label}[{name}]", group] = {"n": n, "percent": 100 * share}
            elif is_hidden.any() or rows.sum() < 2:
                cells[variable.label, group] = {"n": np.nan if rows.sum() or hidden.any() else 0}
            else:
                n, mean = rows.sum(), total.sum() / rows.sum()
                variance = max(0, squares.sum() - n * mean**2) / (n - 1)
                cells[variable.label, group] = {
                    "n": n,
                    "mean": variable.centre + variable.scale * mean,
                    "sd": variable.scale * variance**0.5,
                }
    terms = list(dict.fromkeys(term for term, _ in cells))
    held = {term for (term, _), cell in cells.items() if cell["n"] != 0}
    order = sorted((key for key in cells if key[0] in held), key=lambda key: terms.index(key[0]))
    return pd.DataFrame(
        [cells[key] for key in order],
        index=pd.MultiIndex.from_tuples(order, names=["term", "group"]),
        columns=["n", "percent", "mean", "sd"],
        dtype=float,
    )
