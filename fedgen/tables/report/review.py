"""One synthetic table and the real rows, as the counts that its verdicts and charts come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from fedgen.errors import FedgenError
from fedgen.progress import log
from fedgen.protocol.federation import Federation
from fedgen.tables.columns import CategoryColumn
from fedgen.tables.queries.table_histograms import Histograms, TableHistograms
from fedgen.tables.read import Table
from fedgen.tables.rules.measures import CountedRows
from fedgen.tables.rules.rulebook import RuleBook
from fedgen.tables.schema import TableSchema
from fedgen.tables.scores import gaps
from fedgen.tables.scores.gaps import Gap
from fedgen.tables.scores.grid import ScoreGrid
from fedgen.tables.scores.histograms import Counts, count, frequent_levels
from fedgen.tensors import Tensors, zeros_like

# Returns the sites' counts and what they are, or None and why there are none.
AskCounts = Callable[[TableHistograms, Tensors, Federation], tuple[Counts | None, str]]


def ask_counts(
    query: TableHistograms, zeros: Tensors, federation: Federation
) -> tuple[Counts | None, str]:
    try:
        total = federation.total(query, Histograms(counts=zeros))
    except FedgenError as error:
        log.warning("The sites could not count their rows: %s", error)
        return None, f"The sites could not count their rows: {' '.join(str(error).split())}"
    return _arrays(total.sum.counts), f"the summed histograms of {len(total.by_client)} sites"


class RuleCheck(NamedTuple):
    rule: str
    in_words: str
    source: str
    # The share of the synthetic rows that break it, among those to which it applies.
    broken: float


@dataclass(frozen=True)
class Review:
    samples: Table
    grid: ScoreGrid
    synthetic: Counts
    real: Counts | None
    min_count: int
    # Which rows `real` counts, or why it is None.
    source: str
    target: str | None = None
    rules: tuple[RuleCheck, ...] = ()
    # By column, the share of the rows whose category was too rare for the schema.
    suppressed: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of_tables(cls, real: Table, samples: Table, min_count: int, target: str | None) -> Self:
        """Both are at hand, and have the same columns."""
        known = frequent_levels(real, min_count)
        grid = ScoreGrid.of(samples, known, len(real), min_count=min_count, real=real)
        counts = count(samples, grid), count(real, grid)
        return cls(samples, grid, *counts, min_count, "the real rows", target)

    @classmethod
    def of_run(
        cls,
        samples: Table,
        schema: TableSchema,
        federation: Federation,
        *,
        pooled: Table | None = None,
        test: Table | None = None,
        ask: AskCounts = ask_counts,
    ) -> Self:
        """The real side is `pooled`, else the sum of the sites' counts, else `test`."""
        min_count, sites = federation.min_count, 1 if pooled else len(federation.clients)
        rows = schema.row_count if pooled or federation.is_secure else schema.row_count / sites
        categories = [c for c in schema.user_columns if isinstance(c, CategoryColumn)]
        known = frequent_levels(samples, min_count)
        known |= {c.name: list(c.values) for c in categories if not c.form}
        grid = ScoreGrid.of(samples, known, rows, min_count=min_count, sites=sites)
        query = TableHistograms(grid=grid, kinds=samples.kinds)
        drawn = query.counts(samples)
        real: Counts | None
        if pooled:
            real, source = _arrays(query.counts(pooled)), "the training rows"
        else:
            real, source = ask(query, zeros_like(drawn), federation)
        if real is None and test:
            real, source = _arrays(query.counts(test)), "the test rows"
        suppressed = {c.name: c.counts[c.suppressed] / sum(c.counts) for c in categories}
        counts, rules = (_arrays(drawn), real), check_rules(samples, schema.rules)
        return cls(samples, grid, *counts, min_count, source, schema.target, rules, suppressed)

    @cached_property
    def value_gaps(self) -> dict[str, Gap]:
        """Of the columns that have values on both sides."""
        if self.real is None:
            return {}
        found = {a.name: gaps.value_gap(a, self.real, self.synthetic) for a in self.grid.axes}
        return {name: gap for name, gap in found.items() if gap}

    @cached_property
    def pair_gaps(self) -> dict[tuple[str, str], Gap]:
        """In the order of `grid.pairs`."""
        if self.real is None:
            return {}
        names = [self.grid.axes[index].name for index in self.grid.paired]
        pairs = ((names[a], names[b]) for a, b in self.grid.pairs())
        return dict(zip(pairs, gaps.pair_gaps(self.grid, self.real, self.synthetic), strict=True))


def check_rules(samples: Table, book: RuleBook) -> tuple[RuleCheck, ...]:
    rows = CountedRows(samples.frame, samples.kinds, {n for r in book.rules for n in r.columns})
    counts = [rule.count(rows) for rule in book.rules]
    return tuple(
        RuleCheck(*words, float(counted.broken / max(1, counted.rows)))
        for words, counted in zip(book.in_words(samples.kinds), counts, strict=True)
    )


def _arrays(counts: Tensors) -> Counts:
    return {name: cells.numpy() for name, cells in counts.items()}
