"""How many rows hold none of the agreed values, and for numbers roughly where they lie."""

from typing import Annotated

import numpy as np

from fedgen.config.settings import Section
from fedgen.errors import Refusal
from fedgen.protocol.guards import ByValue, NoValue, OwnLimit
from fedgen.protocol.messages import Query, Reply
from fedgen.site.site import Site
from fedgen.tables.site_table import ColumnSelection
from fedgen.tables.survey.bounds import bounds_of
from fedgen.tables.survey.histogram import count_cells
from fedgen.tables.survey.sketch import Sketch, sketch_of
from fedgen.tensors import Tensors, count_tensors
from fedgen.text.spellings import respelled


class AgreedSoFar(Section):
    values: list[str] | list[float]
    step: float = 0.0
    bounds: tuple[float, float] | None = None
    # Whether `data.columns` gives the lower bound, and the upper one.
    is_declared: tuple[bool, bool] = (False, False)
    # Under secure aggregation, the cells of a histogram that takes the place of the site's sketch.
    edges: list[float] | None = None


class Remainder(Reply):
    # For each column, the rows with no agreed value.
    counts: Annotated[Tensors, NoValue("the filled cells less those of agreed values")]
    # Those below the bounds, and those above them.
    beyond: Annotated[Tensors, ByValue()]
    histograms: Annotated[Tensors, ByValue()]
    sketches: Annotated[dict[str, Sketch], OwnLimit("cuts have min_count people between them")] = {}


class RemainingRows(Query[Remainder]):
    selection: ColumnSelection
    columns: dict[str, AgreedSoFar]

    def zero(self) -> Remainder:
        cells = {name: np.zeros(len(c.edges) - 1) for name, c in self.columns.items() if c.edges}
        return Remainder(
            counts=count_tensors(dict.fromkeys(self.columns, 0)),
            beyond=count_tensors(dict.fromkeys(self.columns, (0, 0))),
            histograms=count_tensors(cells),
        )

    def answer(self, site: Site) -> Remainder:
        counts, histograms, sketches = {}, {}, {}
        beyond = dict.fromkeys(self.columns, (0, 0))
        for name, column in self.selection.for_survey(site).items():
            agreed = self.columns[name]
            if not self.selection.kinds[name].is_ordered:
                values = list(map(str, agreed.values))
                counts[name] = (~respelled(column.cells.dropna(), values).isin(values)).sum()
                continue
            numbers = column.for_ranges(agreed.step)
            rest = column.for_ranges(agreed.step, without=agreed.values)
            low, high = agreed.bounds or (-np.inf, np.inf)
            counts[name] = len(rest)
            beyond[name] = (numbers < low).sum(), (numbers > high).sum()
            if agreed.edges or site.policy.is_secure:
                if not site.policy.is_secure:  # Even suppressed, two histograms can be subtracted.
                    raise Refusal("A site gives these counts only under aggregation=secure.")
                histograms[name] = count_cells(rest, np.array(agreed.edges))
            elif sketch := _sketch(numbers, rest, agreed, site.policy.min_count):
                sketches[name] = sketch
        return Remainder(
            counts=count_tensors(counts),
            beyond=count_tensors(beyond),
            histograms=count_tensors(histograms),
            sketches=sketches,
        )


def _sketch(
    numbers: np.ndarray, rest: np.ndarray, agreed: AgreedSoFar, min_count: int
) -> Sketch | None:
    site_bounds = bounds_of(rest, agreed.step, min_count) or bounds_of(
        numbers, agreed.step, min_count
    )
    if site_bounds is None or agreed.bounds is None:
        return None
    # A declared bound is public, so the tails may reach out to it.
    low, high = (
        np.where(agreed.is_declared, agreed.bounds, site_bounds).clip(*agreed.bounds).tolist()
    )
    return sketch_of(rest.clip(low, high), (low, high), agreed.step, min_count)


QUERY = RemainingRows
