"""The deep network's distribution of a number: a mixture with three kinds of slots.

- A spike, such as zero or the empty cell, has a slot of its own.
- A copy slot repeats an earlier number of the row.
- The other bins share an axis of normal scores, and each remaining slot is a Gaussian on it.
  A bin's chance is the mass between its two edges, so the work does not grow with the bins.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.tables.columns import NumberColumn
from fedgen.tables.models.cells import PIECES, CellReader, EncodedCells, Seen
from fedgen.tables.models.direct import SCORE, SIZE, DirectPath
from fedgen.tables.models.layers import ALL, NEVER, ColumnLinear, keep, only, padded, running_sums
from fedgen.tables.models.lookalikes import NONE, number_sources
from fedgen.tables.models.sequential import Prediction
from fedgen.tables.models.spikes import MAX_SPIKES, on_the_scale

# How many of the numbers before it a number can copy, or follow in a straight line.
WINDOW = 8
_GAUSSIANS = 6
# Unless they are sharpened, their sum starts near the standard normal: the schema's counts.
_SPREAD, _LOG_DEVIATION = 1.2, -0.5
_COPY_LOGIT = -8.0
# Less likely copies are not drawn.
_MIN_COPY = 2e-3
# Bounds a Gaussian's precision, which would let a small table's values be hit exactly.
_PRECISION_PER_ROW = 1.0
# A row that the model finds impossible must not throw training off.
_LEAST_CHANCE = 1e-7
_EDGE = 1e-12
_FARTHEST = 1e-7
_WIDTH_SCALE = 2.0


class Slots(NamedTuple):
    """Each is (columns, slots, rows). The weights are of the spikes, copies and Gaussians."""

    weights: Tensor
    means: Tensor
    sharpness: Tensor  # One over the standard deviation.

    def mass(self, lows: Tensor, highs: Tensor) -> Tensor:
        """Of each Gaussian between two normal scores."""
        scale = self.sharpness * 0.5**0.5
        return (((highs - self.means) * scale).erf() - ((lows - self.means) * scale).erf()) / 2


class MixtureHead(nn.Module):
    spikes: Tensor
    prior: Tensor
    log_shares: Tensor
    centres: Tensor
    sources: Tensor
    terms: Tensor
    tilts: Tensor

    def __init__(
        self,
        numbers: dict[int, NumberColumn],
        context: int,
        width: int,
        rows: float,
        sharpening: float,
        find_spikes: Callable[[NumberColumn], np.ndarray],
    ) -> None:
        """`numbers` are by position. Those in the context serve only as sources.

        `sharpening` is subtracted from the log of each Gaussian's initial standard deviation.
        """
        super().__init__()
        self.columns = columns = [numbers[position] for position in numbers if position >= context]
        spikes, priors, log_shares, log_rest = [], [], [], []
        for column in columns:
            shares = np.array(column.counts) / sum(column.counts)
            is_spike = np.append(find_spikes(column), True)
            logs = np.log(shares.clip(min=math.exp(NEVER)))
            spikes.append(np.flatnonzero(is_spike))
            priors.append(logs[is_spike])
            log_shares.append(np.where(is_spike, 2 * NEVER, logs))
            log_rest.append(np.logaddexp.reduce(log_shares[-1]) - math.log(_GAUSSIANS))
        sources = torch.from_numpy(number_sources(numbers, WINDOW)[-len(columns) :])
        prior = [
            padded(priors, NEVER),
            torch.where(sources == NONE, NEVER, _COPY_LOGIT),
            torch.tensor(log_rest).float()[:, None].expand(-1, _GAUSSIANS),
        ]
        keep(
            self,
            spikes=padded(spikes, -1).long()[:, :, None],
            prior=torch.cat(prior, dim=1)[:, :, None],
            log_shares=padded(log_shares, 2 * NEVER),
            centres=torch.linspace(-_SPREAD, _SPREAD, _GAUSSIANS)[:, None],
            sources=sources,
        )
        self.max_log_sharpness = math.log(1 + _PRECISION_PER_ROW * rows) / 2
        self.sizes = [self.prior.shape[1], _GAUSSIANS, _GAUSSIANS, 1, 1]
        self.linear = ColumnLinear(len(columns), width + WINDOW, sum(self.sizes), gain=0)
        _, _, log_scales, _, _ = self.linear.bias.data.split(self.sizes, dim=1)
        log_scales -= sharpening
        # The schema's counts are estimates, so the bins' widths on the axis are learned too.
        self.widths = nn.Parameter(torch.zeros(*self.log_shares.shape, 1))

    def connect(self, direct: DirectPath, positions: list[int], reader: CellReader) -> None:
        """The direct path moves the odds of the spikes, and shifts and scales all Gaussians.

        The shift also favours the spikes on its side, such as blood pressures of 140 and 150.
        """
        terms, tilts = [], torch.zeros(len(positions), sum(self.sizes), 1)
        for number, position in enumerate(positions):
            codes = [code for code in self.spikes[number, :, 0].tolist() if code >= 0]
            others = [None] * (sum(self.sizes) - len(codes) - 2)
            terms.append(direct.find(position, [*codes, *others, SCORE, SIZE]))
            scores = reader.features_of(position)[::PIECES, 0]
            for code in on_the_scale(self.columns[number], codes):
                tilts[number, codes.index(code)] = scores[code]
        keep(self, terms=terms, tilts=tilts)

    def slots(self, hidden: Tensor, seen: Seen, columns: slice = ALL) -> Slots:
        scores = seen.scores[self.sources[columns]]
        outputs = self.linear(torch.cat([hidden, scores], dim=1), columns)
        if seen.effects is not None:
            effects = F.embedding(self.terms[columns], seen.effects)
            direct_shift = effects[:, -2, None]
            outputs = (outputs + effects).addcmul(self.tilts[columns], direct_shift)
        logits, means, log_scales, shift, log_scale = outputs.split(self.sizes, dim=1)
        means = (means + shift).addcmul(log_scale.clamp(max=2).exp(), self.centres)
        sharpness = (-_LOG_DEVIATION - log_scale - log_scales).clamp(-2, self.max_log_sharpness)
        return Slots((logits + self.prior[columns]).softmax(1), means, sharpness.exp())

    def edges(self, columns: slice = ALL) -> Tensor:
        """The share of the axis below each bin, and below the end of the last."""
        logits = self.log_shares[columns] + _WIDTH_SCALE * self.widths[columns, :, 0]
        return F.pad(logits.double().softmax(1).cumsum(1), (1, 0))

    def loss(self, hidden: Tensor, cells: EncodedCells, seen: Seen, reader: CellReader) -> Tensor:
        """The negative log chance of each cell's piece, summed over the columns."""
        slots, edges = self.slots(hidden, seen), self.edges()
        below, above = edges.gather(1, cells.codes), edges.gather(1, cells.codes + 1)
        ends = (_score(below.lerp(above, end.take(cells.pieces)))[:, None] for end in reader.spans)
        # A copy hits one value, where a Gaussian spreads over all those of the piece.
        is_copy = _equal(seen.numbers[self.sources], cells.numbers[:, None])
        chances = [
            (cells.codes[:, None] == self.spikes).float(),
            is_copy * reader.values_in_piece.take(cells.pieces)[:, None],
            slots.mass(*ends),
        ]
        return -((slots.weights * torch.cat(chances, dim=1)).sum(1) + _LEAST_CHANCE).log().sum(0)

    def reshape(self, number: int, shares: Tensor, wanted: Tensor) -> None:
        """Move a column's edges and the odds of its spikes, so that its codes' shares change."""
        bins = (self.log_shares[number] > 2 * NEVER).nonzero()[:, 0]
        # The sites' coarse histograms tell less of a rare outcome than their gradients did.
        if shares[bins].sum() < 1 / MAX_SPIKES:
            return
        widths = self.edges(only(number))[0].diff()[bins].clamp(min=_EDGE)
        edges, before, after = (
            F.pad(part.cumsum(0), (1, 0)) / part.sum()
            for part in (widths, shares[bins], wanted[bins])
        )
        moved = torch.from_numpy(np.interp(after, before, edges)).diff().clamp(min=_EDGE)
        self.widths[number, bins, 0] += (moved / widths).log() / _WIDTH_SCALE
        spikes = self.spikes[number, self.spikes[number] >= 0]
        odds = (wanted / shares)[spikes] * shares[bins].sum() / wanted[bins].sum()
        self.linear.bias[number, : len(spikes), 0] += odds.log() * (shares[spikes] > 1 / MAX_SPIKES)

    def predict(self, number: int, hidden: Tensor, seen: Seen) -> Prediction:
        return MixturePrediction(self, number, hidden, seen)


class MixturePrediction(Prediction):
    """Its tensors are (slots, rows)."""

    def __init__(self, head: MixtureHead, number: int, hidden: Tensor, seen: Seen) -> None:
        self.slots = head.slots(hidden, seen, only(number))
        self.edges = head.edges(only(number))[0]
        self.weights = weights = self.slots.weights[0].mul_(head.prior[number] > NEVER)
        spikes = head.spikes[number].double().expand(-1, weights.shape[1])
        # The encoded cell that each spike or copy gives.
        self.points = F.pad(spikes, (0, 0, 0, WINDOW))
        copies = F.threshold(weights[len(spikes) : -_GAUSSIANS], _MIN_COPY, 0, inplace=True)
        if copies.max() > 0:
            slots, rows = copies.nonzero().T
            encoded, is_held = _held(
                head.columns[number], seen.numbers[head.sources[number, slots], rows]
            )
            self.points[slots + len(spikes), rows] = encoded.to(rows.device)
            copies[slots, rows] *= is_held.to(rows.device)
        weights[-_GAUSSIANS:] += _EDGE  # So that no row is left without a slot.
        weights /= weights.sum(0)

    def chances(self, codes: Tensor) -> Tensor:
        ends = (_score(self.edges)[codes + side].T[:, None] for side in (0, 1))
        gaussians = (self.slots.mass(*ends) * self.weights[-_GAUSSIANS:]).sum(1).T
        points = gaussians.new_zeros(len(self.edges), len(gaussians))
        points.scatter_add_(0, self.points.long().clamp(min=0), self.weights[:-_GAUSSIANS])
        return gaussians + points.T.gather(1, codes.expand(len(gaussians), -1))

    def draw(self, uniforms: Tensor) -> Tensor:
        return self._draw(self.weights, uniforms)

    def place(self, codes: Tensor) -> Tensor:
        ends = _score(self.edges)[torch.stack([codes, codes + 1])]
        mass = self.slots.mass(*ends)[0]
        weights = self.weights * torch.cat([self.points.long() == codes, mass])
        uniforms = torch.rand(len(codes), device=codes.device)
        cells = self._draw(weights, uniforms, ends)
        return cells.where(cells.long() == codes, codes.double() + uniforms)

    def _draw(self, weights: Tensor, uniforms: Tensor, between: Tensor | None = None) -> Tensor:
        """One uniform number picks the slot, and then a Gaussian's point between two scores."""
        ends = running_sums(weights.unbind())
        left = ends.sub_((1 - uniforms) * ends[-1])
        slot = left.sign().clamp_(max=0).sum(0, keepdim=True).neg_().long()
        within = 1 - (left.gather(0, slot) / weights.gather(0, slot))[0].nan_to_num()
        gaussian = slot - len(self.points)
        means, sharpness = (slot[0].gather(0, gaussian.clamp(min=0))[0] for slot in self.slots[1:])
        if between is not None:
            low, high = torch.special.ndtr((between - means) * sharpness)
            within = low.lerp(high, within)
        scores = means + _score(within.clamp(_FARTHEST, 1 - _FARTHEST)) / sharpness
        ranks = torch.special.ndtr(scores.double()).clamp(1e-9, 1 - 1e-9)
        codes = torch.searchsorted(self.edges, ranks) - 1
        fractions = (ranks - self.edges.take(codes)) / self.edges.diff().take(codes)
        points = self.points.gather(0, slot.clamp(max=len(self.points) - 1))[0]
        return points.where(gaussian[0] < 0, codes + fractions.clamp(max=1 - 1e-9))


def _score(ranks: Tensor) -> Tensor:
    return ((2 * ranks.double() - 1).clamp(_EDGE - 1, 1 - _EDGE).erfinv() * 2**0.5).float()


def _equal(first: Tensor, second: Tensor) -> Tensor:
    """But for the rounding of encoding them."""
    return (first - second).abs_() <= 1e-12 * second.abs()


def _held(column: NumberColumn, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """The numbers encoded for this column, and whether it can hold each."""
    numbers = numbers.cpu()
    encoded = column.positions(numbers.numpy())
    is_seen = np.array(column.counts)[encoded.astype(np.int64)] > 0
    is_same = _equal(torch.from_numpy(column.numbers(encoded)), numbers)
    return torch.from_numpy(encoded), is_same & torch.from_numpy(is_seen)
