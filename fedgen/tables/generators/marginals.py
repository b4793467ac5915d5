"""A model that is fitted to noisy counts of columns and of pairs of columns, in three rounds.

The first counts each column, the second all pairs in coarse groups of codes, and the third the most
closely related pairs again, in finer groups. Each column is then a logistic regression on the
groups of those before it, with a slope for each pair of ordered columns.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, combinations
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.config.settings import Section
from fedgen.errors import FedgenError
from fedgen.learning.examples import Examples
from fedgen.learning.from_sums import FittedToSums, Measurement
from fedgen.tables.models.conditions import Fixed
from fedgen.tables.models.draws import quasi_random_uniforms
from fedgen.tables.models.log_linear import Trend, fit_effects
from fedgen.tables.models.noisy_counts import denoised, groups_of, normal_scores
from fedgen.tables.models.pair_counts import (
    Pair,
    PairTable,
    count_pairs,
    pair_question,
    pair_tables,
)
from fedgen.tables.models.sequential import CodePrediction, Prediction, SequentialGenerator, State
from fedgen.tables.schema import TableSchema
from fedgen.tensors import Tensors

MAX_COLUMNS = 150
# Of the generator's budget, for each round.
PORTIONS = (0.15, 0.35, 0.5)
# The most groups of a column in the two rounds of pairs.
_MAX_GROUPS = (16, 32)
# Of a round of pairs, what those with the target get on top of their part, and those of a cell
# with the one in the row before.
_TARGET_BONUS, _ECHO_BONUS = 0.5, 1.0
# How many pairs are counted again.
_PAIRS_A_COLUMN = 2
SYNTHETIC_ROWS = 8192
# The variance of the effects of a pair that shows no dependence.
_LEAST_VARIANCE = 0.05
# It keeps the slope between two equal columns finite.
_LEAST_SLOPE_PENALTY = 1e-3


class ColumnRegression(nn.Module):
    """One column. Its groups of both rounds lie in slots, coarse ones first."""

    slots: Tensor
    effects: Tensor
    bias: Tensor

    def __init__(self, counts: Sequence[float], inputs: int) -> None:
        super().__init__()
        self.widths = [min(len(counts), most) for most in _MAX_GROUPS]
        # (2, codes): each code's two slots.
        self.register_buffer("slots", torch.zeros(2, len(counts), dtype=torch.int64))
        # From each slot of the earlier columns to each of its own.
        self.register_buffer("effects", torch.zeros(inputs, sum(self.widths)))
        self.register_buffer("bias", (torch.tensor(counts) + 1e-3).log())

    def forward(self, inputs: Tensor) -> Tensor:
        by_slot = torch.zeros(len(inputs), sum(self.widths), device=inputs.device)
        if inputs.numel():
            by_slot = F.embedding_bag(inputs, self.effects, mode="sum")
        return by_slot[:, self.slots[0]] + by_slot[:, self.slots[1]] + self.bias


class Marginals(FittedToSums, SequentialGenerator):
    """Pairs name columns by their positions in the model's order."""

    modalities = ("tables", "related")

    def __init__(self, schema: TableSchema, options: Section, context: int = 0) -> None:
        super().__init__(schema, options, context)
        if (width := len(self.columns) - context) > MAX_COLUMNS:
            raise FedgenError(
                f"generator=marginals takes at most {MAX_COLUMNS} columns, and the table has "
                f"{width}. Drop some in data.columns, or use generator=autoregressive."
            )
        # Each column of the context that is paired with one learned column at most, and that one.
        self.echoes: dict[int, int | None] = {}
        self.sizes = [column.size for column in self.columns]
        widths = (sum(min(size, most) for most in _MAX_GROUPS) for size in self.sizes)
        self.starts = [0, *accumulate(widths)]
        self.heads = nn.ModuleList(
            ColumnRegression(column.counts, self.starts[position] if position >= context else 0)
            for position, column in enumerate(self.columns)
        )

    def portions(self, rounds: int) -> Sequence[float]:
        return PORTIONS

    def ask(self, earlier: Sequence[Measurement], deviation: float) -> Tensors:
        """The first round counts single columns, which takes no question."""
        if not earlier:
            return {}
        rows, shares = self._singles(earlier[0])
        varied = [position for position, held in enumerate(shares) if held.count_nonzero() > 1]
        pairs = list(filter(self._is_learned, combinations(varied, 2)))
        if len(earlier) > 1:
            tables = pair_tables(earlier[1], shares, rows)
            pairs = sorted(tables, key=lambda pair: -tables[pair].dependence)
            pairs = pairs[: _PAIRS_A_COLUMN * len(varied)]
        noise, most = deviation * len(pairs) ** 0.5, _MAX_GROUPS[len(earlier) - 1]
        groups = [
            torch.from_numpy(groups_of(column, rows * column_shares.numpy(), noise, most))
            for column, column_shares in zip(self.columns, shares, strict=True)
        ]
        pairs = [pair for pair in pairs if all(groups[position].any() for position in pair)]
        has_target = [self.order[second] == self.schema.target_index for _, second in pairs]
        is_echo = [first in self.echoes for first, _ in pairs]
        portions = np.ones(len(pairs))
        for bonus, is_favoured in ((_TARGET_BONUS, has_target), (_ECHO_BONUS, is_echo)):
            portions[is_favoured] += bonus * len(pairs) / max(1, sum(is_favoured))
        return pair_question(groups, pairs, portions.tolist())

    def _is_learned(self, pair: Pair) -> bool:
        first, learned = pair[0], pair[1] - self.context
        return learned >= 0 and self.echoes.get(first, learned) == learned

    def measure(self, examples: Examples, step: int, question: Tensors) -> Tensors:
        codes = examples.features[examples.rows].long().T[self.order]
        if step:
            return {"counts": count_pairs(codes, question, self.sizes)}
        counts = [
            column_codes.bincount(minlength=size)
            for column_codes, size in zip(codes, self.sizes, strict=True)
        ]
        return {"counts": torch.cat(counts).double() / len(counts) ** 0.5}

    def no_examples(self) -> Examples:
        return self.schema.examples(torch.zeros(0, len(self.columns), dtype=torch.float64))

    def _singles(self, first: Measurement) -> tuple[float, list[Tensor]]:
        """The number of rows, and the shares of each column's codes."""
        scale = len(self.sizes) ** 0.5
        counts = [cells.numpy() * scale for cells in first.sums["counts"].split(self.sizes)]
        totals = [cells.sum() for cells in counts]
        rows = max(float(np.average(totals, weights=1 / np.array(self.sizes))), first.deviation)
        noise, shares = first.deviation * scale, []
        for position, (column, cells) in enumerate(zip(self.columns, counts, strict=True)):
            shares.append(denoised(column, cells, noise, rows, is_given=position < self.context))
        return rows, list(map(torch.from_numpy, shares))

    def fit(self, measurements: Sequence[Measurement], context: Tensor | None = None) -> None:
        """Each column is fitted on synthetic rows of the columns before it, and then drawn.

        `context` has synthetic rows of the columns that are given.
        """
        device, (first, *later) = self.device, measurements
        self.cpu()
        rows, shares = self._singles(first)
        tables = [pair_tables(measurement, shares, rows) for measurement in later]
        groups = [measurement.question["groups"].split(self.sizes) for measurement in later]
        if context is None or not len(context):
            context = torch.zeros(1, self.context)
        given = context[torch.arange(SYNTHETIC_ROWS) % len(context)].T
        state = self.start(SYNTHETIC_ROWS)
        uniforms = quasi_random_uniforms(len(shares), SYNTHETIC_ROWS)
        for position in range(len(self.heads)):
            head = self._head(position)
            head.slots = torch.stack([groups[0][position], groups[1][position] + head.widths[0]])
            if position < self.context:
                cells = given[position]
            else:
                self._fit_head(position, state[0], shares[position].float(), tables, rows)
                cells = self.predict(position, state).draw(uniforms[position])
            state = self.advance(position, state, cells)
        self.to(device)

    def _fit_head(
        self,
        position: int,
        earlier: Tensor,
        shares: Tensor,
        tables: list[dict[Pair, PairTable]],
        rows: float,
    ) -> None:
        head = self._head(position)
        counts, penalties = torch.zeros_like(head.effects), torch.full_like(head.effects, math.inf)
        drawn = earlier.flatten().bincount(minlength=len(counts)) / len(earlier)
        trends = []
        for level, at_level in enumerate(tables):
            for (first, second), table in at_level.items():
                if second == position:
                    top = self.starts[first] + level * self._head(first).widths[0]
                    left, (height, width) = level * head.widths[0], table.shares.shape
                    place = slice(top, top + height), slice(left, left + width)
                    if first < self.context:
                        table = table.with_first_margin(drawn[place[0]].double())
                    counts[place], penalties[place] = table.shares, _penalties(table, rows)
                    trends += self._trends(table, (first, second), place, level)
        head.bias = shares.clamp(min=1e-30).log()
        used = penalties.isfinite().any(1)
        if used.any():
            # Codes with the same two slots are one cell to the regression.
            held = shares > 0
            slots, cells = head.slots[:, held].unique(dim=1, return_inverse=True)
            membership = F.one_hot(slots, counts.shape[1]).sum(0).T.float()
            inputs = torch.zeros(len(earlier), len(used)).scatter_(1, earlier, 1)[:, used]
            head.effects[used], bias = fit_effects(
                inputs,
                membership,
                cells.bincount(shares[held]).float(),
                counts[used],
                penalties[used],
                [trend._replace(inputs=trend.inputs[used]) for trend in trends],
            )
            head.bias[held] += bias[cells]

    def _trends(
        self, table: PairTable, pair: Pair, place: tuple[slice, slice], level: int
    ) -> list[Trend]:
        """One, if the groups of both columns have an order."""
        scores = []
        for position, margin in zip(pair, table.margins, strict=True):
            head, column = self._head(position), self.columns[position]
            groups = head.slots[level] - level * head.widths[0]
            if (found := normal_scores(column, groups.numpy(), margin.numpy())) is None:
                return []
            scores.append(torch.from_numpy(found))
        inputs, groups = map(torch.zeros, self._head(pair[1]).effects.shape)
        inputs[place[0]], groups[place[1]] = scores
        return [Trend(inputs, groups, _slope_penalty(table, *scores))]

    def _head(self, position: int) -> ColumnRegression:
        return cast(ColumnRegression, self.heads[position])

    def start(self, rows: int) -> State:
        return [torch.zeros(rows, 0, dtype=torch.int64, device=self.device)]

    def predict(self, position: int, state: State) -> Prediction:
        return CodePrediction(self.columns[position], self._head(position)(state[0]))

    def advance(self, position: int, state: State, cells: Tensor) -> State:
        slots = self._head(position).slots.T[cells.long()] + self.starts[position]
        return [torch.cat([state[0], slots], 1)]

    def generate_after(self, context: Tensor, fixed: Fixed) -> Tensor:
        """The model knows only codes, so a number lies anywhere in its bin."""
        rows = super().generate_after(context, fixed)
        fractions = torch.rand(rows.T.shape, device=rows.device)
        fractions[list(fixed)] = 0
        return rows + fractions.T


def _penalties(table: PairTable, rows: float) -> Tensor:
    """As if each effect had a Gaussian prior, which is wider for a pair that is more dependent.

    The square holds back cells of few rows. The other terms keep two inputs that nearly always
    agree from fitting the noise between their tables.
    """
    noise = table.deviation / max(table.dependence, _LEAST_VARIANCE) ** 0.5
    likely = table.independent.maximum(table.shares - 2 * table.deviation) + 1e-9
    return noise**2 / likely / 2 + noise / 5 + 1 / max(rows, SYNTHETIC_ROWS)


def _slope_penalty(table: PairTable, first: Tensor, second: Tensor) -> float:
    """The same for the slope between two columns' scores. Their correlation sizes its prior."""
    correlation = float(first @ (table.shares - table.independent) @ second)
    noise = table.deviation * float(first.norm() * second.norm())
    prior_variance = max(correlation**2 - noise**2, noise**2 / 4)
    return noise**2 / prior_variance + noise / 5 + _LEAST_SLOPE_PENALTY


MODEL = Marginals
