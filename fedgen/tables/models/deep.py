"""A deep NADE (Uria et al., 2014), with a small residual network for each column.

p(x) = prod_c p(x_c | f_c(s_c)), where s_c is the sum of the embeddings of x_1 ... x_(c-1).
Training computes all columns at once, on tensors of (columns, width, rows).
"""

import math
from itertools import accumulate
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import Objective
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.models.base import SMALL_TABLE
from fedgen.tables.models.categories import CodeHead
from fedgen.tables.models.cells import FEATURES, PIECES, CellReader, EncodedCells, Seen
from fedgen.tables.models.direct import DirectPath
from fedgen.tables.models.histograms import coarse_histogram, match_histograms
from fedgen.tables.models.layers import ALL, ColumnLinear, keep, only
from fedgen.tables.models.lookalikes import category_sources
from fedgen.tables.models.mixture import MixtureHead
from fedgen.tables.models.sequential import Prediction, SequentialGenerator, State
from fedgen.tables.models.spikes import MAX_SPIKES, is_frequent_value, is_peak
from fedgen.tables.schema import TableSchema
from fedgen.tensors import Tensors

# The width of the vector that each code has for itself.
_CODE_WIDTH = 8
# With this many rows for each input, the prior's precision is the option `shrinkage`.
_ROWS_AN_INPUT = 500
# One of several related tables gets this multiple of the shallow network's prior.
_RELATED_SCALE = 3.0
# A table is narrow if its last column has fewer before it.
_FULL_INPUTS = 8
# A narrow table's rows may lie on a thin curve, such as a coast. Long steps would jump over it,
# and a Gaussian that starts wide would settle across two of its branches.
_LEAST_RATE_SCALE, _MOST_SHARPENING = 0.3, 0.8
_MIXTURES = 0
# In a sum of more columns than this, the nearest would drown. So half of the sum then fades:
# each of its numbers keeps a share in this range from one column to the next.
_MAX_PLAIN_SUM, _KEPT = 32, (0.3, 0.9)

AnyHead = CodeHead | MixtureHead


class DeepNade(SequentialGenerator):
    by_head: Tensor
    kept: Tensor

    def __init__(self, schema: TableSchema, options: Any, context: int = 0) -> None:
        super().__init__(schema, options, context)
        self.rows_at_all_sites = schema.row_count
        count, width = len(self.columns), options.hidden
        # From 0 for a single column to 1 for a table that is not narrow. A context counts too.
        self.breadth = min(1, (count - 1) / _FULL_INPUTS)
        self.reader = CellReader(self.columns, schema.row_count)
        # A number starts from its features alone.
        lacks_features = ~self.reader.features[::PIECES].any(1, keepdim=True)
        self.codes = nn.Parameter(
            0.3 * torch.randn(len(lacks_features), _CODE_WIDTH) * lacks_features
        )
        self.embedding = ColumnLinear(count, _CODE_WIDTH + FEATURES, width, 1.5 / count**0.5)
        self.layers = nn.ModuleList(
            ColumnLinear(count - context, width, width, gain=1) for _ in range(options.depth)
        )
        groups: dict[int, list[int]] = {}
        for position in range(context, count):
            groups.setdefault(_group(self.columns[position]), []).append(position)
        self.heads = nn.ModuleList(self._head(*group) for group in groups.items())
        self.head_sizes = [len(positions) for positions in groups.values()]
        # By position, a column's head and its number there.
        self.places = {
            position: (head, number)
            for head, positions in enumerate(groups.values())
            for number, position in enumerate(positions)
        }
        self.direct: DirectPath | None = None
        if options.direct:
            self.direct = DirectPath(self.columns, context, self.reader, schema.row_count)
            for head, positions in zip(self.heads, groups.values(), strict=True):
                cast(AnyHead, head).connect(self.direct, positions, self.reader)
        kept = torch.ones(width, 1)
        if count - context > _MAX_PLAIN_SUM:
            kept[: width // 2, 0] = torch.linspace(*_KEPT, width // 2)
        keep(self, by_head=[position - context for position in self.places], kept=kept)

    def _preferred_order(self) -> list[int]:
        """A class and its measurements are learned best as the class, and then each given it."""
        if not self.options.categories_first or self.context:
            return super()._preferred_order()
        order, measurements = list[int](), list[int]()
        for index, column in enumerate(self.schema.columns):
            if column.kind.is_numeric and not column.kind.is_whole:
                measurements.append(index)
            elif column.kind.is_category:
                order.append(index)
            else:
                order, measurements = [*order, *measurements, index], []
        return order + measurements

    def _head(self, group: int, positions: list[int]) -> AnyHead:
        columns, width = self.columns, self.options.hidden
        if group == _MIXTURES:
            numbers: dict[int, Any] = {p: c for p, c in enumerate(columns) if _group(c) == group}
            sharpening = _MOST_SHARPENING * (1 - self.breadth)
            rows = self.schema.row_count
            # Few rows leave most to the direct path, which moves Gaussians better than spikes.
            spikes = is_peak if self.options.direct and rows < SMALL_TABLE else is_frequent_value
            return MixtureHead(numbers, self.context, width, rows, sharpening, spikes)
        sources = category_sources(columns)
        return CodeHead(columns, {position: sources[position] for position in positions}, width)

    @property
    def weight_decay(self) -> float:
        """The fewer rows there are for each input, the more relations are chance.

        On a few hundred rows the network all but drops out, and the direct path is left.
        """
        # Each value of a category offers chance relations, as a column of numbers does.
        inputs, rows = sum(map(_inputs, self.columns[:-1])), self.schema.row_count
        if not self.stands_alone:  # Its rows repeat what is known of one person.
            return _RELATED_SCALE * min(1, inputs / _FULL_INPUTS) * super().weight_decay
        # Many inputs share the network's width, so they count for less.
        counted = min(inputs, math.sqrt(_FULL_INPUTS * max(_FULL_INPUTS, len(self.columns))))
        return self.options.shrinkage * (_ROWS_AN_INPUT * counted / rows) ** 1.5 / rows

    def objectives(self) -> list[Objective]:
        scale = _LEAST_RATE_SCALE + (1 - _LEAST_RATE_SCALE) * self.breadth
        parameters, decay = list(self.parameters()), self.weight_decay
        return [Objective("loss", parameters, self._loss, weight_decay=decay, rate_scale=scale)]

    def refit_steps(self) -> int:
        """A small table's histograms are noisier than the network's error."""
        return int(self.schema.row_count >= SMALL_TABLE and bool(self.zero_sums(0)))

    def zero_sums(self, step: int) -> Tensors:
        """A histogram for the position of each number that has a mixture."""
        if not self.stands_alone:  # The cuts would count rows, where `min_count` means people.
            return {}
        columns = enumerate(self.columns)
        return {str(p): torch.zeros(c.size) for p, c in columns if _group(c) == _MIXTURES}

    def sums(self, examples: Examples, step: int, min_count: int) -> Tensors:
        histograms: Tensors = {}
        for position in map(int, self.zero_sums(step)):
            codes = examples.features[examples.rows, self.order[position]].long()
            histograms[str(position)] = coarse_histogram(codes, self.columns[position], min_count)
        return histograms

    def refit(self, totals: Tensors, step: int) -> None:
        counts = {int(name): cells for name, cells in totals.items()}
        match_histograms(self, counts, self.reshape)

    def reshape(self, position: int, shares: Tensor, wanted: Tensor) -> None:
        """Changes the shares that a column's codes have in samples."""
        head, number = self.places[position]
        cast(AnyHead, self.heads[head]).reshape(number, shares, wanted)

    def _embed(self, cells: EncodedCells, columns: slice = ALL) -> Tensor:
        embedded = F.embedding(cells.pieces // PIECES, self.codes * self.reader.own_scale)
        inputs = torch.cat([embedded, F.embedding(cells.pieces, self.reader.features)], dim=2)
        return self.embedding(inputs.mT, columns)

    def _added(self, sums: Tensor, vectors: Tensor) -> Tensor:
        return vectors.addcmul(sums, self.kept)

    def _hidden(self, sums: Tensor, columns: slice = ALL) -> Tensor:
        first, *others = self.layers
        hidden = F.silu(first(sums, columns))
        for layer in others:
            hidden = hidden + F.silu(layer(hidden, columns))
        return hidden

    def _loss(self, batch: Batch) -> Tensor:
        """The negative log-likelihood of each row, given its context."""
        cells = self.reader(batch.features.T[self.order])
        given, vectors = self._embed(cells).split([self.context, len(self.places)])
        sums = torch.stack([*accumulate(vectors.unbind()[:-1], self._added, initial=given.sum(0))])
        seen = Seen(
            F.pad(self.reader.scores(cells), (0, 0, 0, 1)),
            F.pad(cells.numbers, (0, 0, 0, 1), value=torch.nan),
            self.direct.effects(self.direct.read(cells, self.reader)) if self.direct else None,
        )
        by_head = (
            some.index_select(0, self.by_head).split(self.head_sizes)
            for some in (self._hidden(sums), *(part[self.context :] for part in cells))
        )
        losses = [
            cast(AnyHead, head).loss(hidden, EncodedCells(*per_head), seen, self.reader)
            for head, hidden, *per_head in zip(self.heads, *by_head, strict=True)
        ]
        return torch.stack(losses).sum(0) + self._direct_prior()

    def _direct_prior(self) -> Tensor | float:
        """Zero, with the gradient that puts the direct path's prior in place of weight decay."""
        if self.direct is None:
            return 0
        penalty = self.direct.penalty() - self.weight_decay * self.direct.weight.square().sum() / 2
        return penalty - penalty.detach()

    def start(self, rows: int) -> State:
        """The sum of embeddings, the scores and numbers of `Seen`, and the terms, transposed."""
        sums = torch.zeros(self.options.hidden, rows, device=self.device)
        scores = sums.new_zeros(len(self.columns) + 1, rows)
        numbers = torch.full_like(scores, torch.nan, dtype=torch.float64)
        terms = sums.new_zeros(self.direct.size if self.direct else 0, rows)
        return [sums.T, scores.T, numbers.T, terms.T]

    def predict(self, position: int, state: State) -> Prediction:
        sums, scores, numbers, terms = (tensor.T for tensor in state)
        effects = self.direct.effects(terms, position) if self.direct else None
        head, number = self.places[position]
        hidden = self._hidden(sums[None], only(position - self.context))
        return cast(AnyHead, self.heads[head]).predict(
            number, hidden, Seen(scores, numbers, effects)
        )

    def advance(self, position: int, state: State, cells: Tensor) -> State:
        (sums, scores, numbers, terms), read = state, self.reader(cells[None], only(position))
        scores[:, position], numbers[:, position] = self.reader.scores(read)[0], read.numbers[0]
        vectors = self._embed(read, only(position))[0]
        sums = vectors + sums.T if position < self.context else self._added(sums.T, vectors)
        if self.direct:
            terms[:, self.direct.span(position)] = self.direct.read(read, self.reader, position).T
        return [sums.T, scores, numbers, terms]


def _inputs(column: Column) -> int:
    return 1 if isinstance(column, NumberColumn) else max(1, column.missing - 1)


def _group(column: Column) -> int:
    """Columns with no mixture share a head if their sizes are within a factor of 8."""
    if isinstance(column, NumberColumn) and (
        column.lows != column.highs or column.missing > MAX_SPIKES
    ):
        return _MIXTURES
    return math.ceil(math.log(column.size, 8))
