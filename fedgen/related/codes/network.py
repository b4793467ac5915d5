"""Predicts a row's code from its ancestors, its place, and the codes that its person has had."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.learning.examples import Batch, Examples
from fedgen.learning.model import Model, Objective
from fedgen.related.codes.history import CodeSets, previous_codes, unpacked
from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.models.base import (
    mask_unseen_codes,
    number_features,
    replace_suppressed_categories,
)
from fedgen.tables.models.draws import choose

_WIDTH = 64
# The sets of the table's own codes: the person's earlier rows, the parent's, and the row before.
_HISTORIES = 3
# Dozens of inputs are on at once, and a step moves all their weights.
_INPUT_SCALE = 0.35
# Small weights must be able to lift a code above a thousand others, or to rule it out.
_REPEAT_SCALE = 6.0
# A person's rows repeat one another, and with a weaker prior they are learned by heart.
_SHRINKAGE_SCALE = 1.4
_NEVER = -1e4


def code_examples(
    sets: CodeSets, codes: Tensor, known: Tensor, people: np.ndarray, parents: np.ndarray
) -> Examples:
    """`known` is what `CodeNetwork` reads of each row apart from the table's own codes."""
    previous = sets.singly(previous_codes(codes, people))
    histories = sets.before(codes, people), sets.before(codes, parents), previous
    return Examples.of(torch.cat([known, *histories], dim=1), codes)


class CodeNetwork(Model):
    """A row is int32: a code of each `given` column, other tables' sets, and the histories."""

    prior: Tensor
    remembered: Tensor

    def __init__(
        self, column: Column, given: Sequence[Column], other_words: int, options: Any
    ) -> None:
        super().__init__(column, options)
        self.column, self.sets = column, CodeSets(column)
        self.rows_at_all_sites = sum(column.counts)
        self._tables = [_features(source) for source in given]
        self._known = len(given) + other_words
        bits = unpacked(torch.zeros(1, other_words + _HISTORIES * self.sets.words).int()).shape[1]
        self.first = nn.Linear(sum(table.shape[1] for table in self._tables) + bits, _WIDTH)
        self.second = nn.Linear(_WIDTH, _WIDTH)
        self.out = nn.Linear(_WIDTH, column.size + _HISTORIES)
        self.repeats = nn.Parameter(torch.zeros(_HISTORIES, len(self.sets.codes)))
        nn.init.normal_(self.first.weight, std=0.2)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)
        self.register_buffer("prior", (torch.tensor(column.counts) + 1e-3).log(), persistent=False)
        self.register_buffer("remembered", self.sets.codes, persistent=False)

    def objectives(self) -> list[Objective]:
        decay = _SHRINKAGE_SCALE * self.options.shrinkage / sum(self.column.counts)
        return [Objective("loss", list(self.parameters()), self._loss, weight_decay=decay)]

    def _loss(self, batch: Batch) -> Tensor:
        known, histories = batch.features.tensor_split([self._known], dim=1)
        logits = self._logits(self._read(known), histories)
        return F.cross_entropy(logits, batch.labels, reduction="none")

    def _read(self, known: Tensor) -> Tensor:
        """The part of the first layer that does not depend on the table's own codes."""
        codes, sets = known.tensor_split([len(self._tables)], dim=1)
        cells = zip(self._tables, codes.T, strict=True)
        inputs = torch.cat([*(t.to(known.device)[c] for t, c in cells), unpacked(sets)], dim=1)
        return F.linear(inputs, _INPUT_SCALE * self.first.weight[:, : inputs.shape[1]])

    def _logits(self, read: Tensor, histories: Tensor) -> Tensor:
        bits = unpacked(histories)
        weight = _INPUT_SCALE * self.first.weight[:, -bits.shape[1] :]
        hidden = read + F.linear(bits, weight, self.first.bias)
        hidden = hidden + F.silu(self.second(F.silu(hidden)))
        logits, lifts = self.out(hidden).tensor_split([self.column.size], dim=1)
        had = bits.view(len(bits), _HISTORIES, -1)[:, :, : len(self.remembered)]
        lifted = _REPEAT_SCALE * (had * (lifts[:, :, None] / _WIDTH**0.5 + self.repeats)).sum(1)
        return (logits + self.prior).index_add(1, self.remembered, lifted)

    @torch.no_grad()
    def draw_codes(
        self, known: Tensor, people: np.ndarray, parents: np.ndarray, *, is_unique: bool
    ) -> Tensor:
        """Every person's first row, then every second, and so on. Their rows follow one another.

        With `is_unique`, no parent has a code twice.
        """
        codes, device = torch.zeros(len(known), dtype=torch.int64), self.device
        if not len(known):
            return codes
        read = torch.cat(
            [self._read(block.to(device)) for block in known.split(self.rows_an_epoch)]
        )
        begins = torch.from_numpy(np.diff(parents, prepend=-1) != 0)
        rows = torch.from_numpy(np.flatnonzero(np.diff(people, prepend=-1)))
        has_next = torch.from_numpy(np.diff(people, append=-1) == 0)
        had = torch.zeros(len(rows), _HISTORIES, self.sets.words, dtype=torch.int32)
        unseen = mask_unseen_codes(self.column, device)
        while len(rows):
            had[begins[rows], 1] = 0
            logits = self._logits(read[rows], had.flatten(1).to(device)) + unseen
            if is_unique:
                taken = unpacked(had[:, 1])[:, : len(self.remembered)].to(device)
                logits.index_add_(1, self.remembered, taken, alpha=_NEVER)
            drawn = replace_suppressed_categories(self.column, choose(logits.softmax(1)), logits)
            codes[rows] = drawn.cpu()
            had[:, 2] = self.sets.singly(codes[rows])
            had[:, :2] |= had[:, 2:]
            rows, had = rows[has_next[rows]] + 1, had[has_next[rows]]
        return codes


def _features(column: Column) -> Tensor:
    """For each code, what the network reads. Bins that lie near each other read alike."""
    if not isinstance(column, NumberColumn):
        return torch.eye(column.size)
    smooth = number_features(column)
    return torch.cat([1 - smooth[:, :1], smooth[:, 1:2], smooth[:, 3:]], dim=1)
