"""A regression of each column on those before it, which is added to the deep network's outputs.

The deep network needs a strong prior, or it learns rows by heart, and that prior pulls every
relation towards none. The regression's prior holds a weight at zero only while chance may explain
it, and leaves a clear effect its full size.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import chdtri
from torch import Tensor, nn

from fedgen.tables.columns import Column, NumberColumn
from fedgen.tables.models.cells import FEATURES, PIECES, CellReader, EncodedCells
from fedgen.tables.models.layers import ALL, keep
from fedgen.tables.models.spikes import is_frequent_value, is_peak

# A number's two smooth terms, in the place of a code. As inputs they are its first two features.
# As outputs of a mixture, the first moves it and the second widens it.
SCORE, SIZE = -1, -2
# A number's own terms are for its peaks and for values that hold more than one in this many
# rows, or for all values if it has no more.
_FEW_VALUES = 8
# A smaller group has no term, so that no weight describes a few people.
_MIN_ROWS = 10
# The weights grow with the square of the terms. Those of the rarest codes are left out first.
_MAX_TERMS = 512
# Weights that fit chance make a training row likelier than an unseen one, and so draw the samples
# nearer to it. Together they may add this much to its log-likelihood.
_CHANCE_GAIN = 0.15
# Over this many standard errors, the pull towards zero falls by a factor of e.
_REACH = 1.5
# A long step can carry a chance weight out of that reach for good, so thresholds get a margin.
_MARGIN = 1.15
# A size says little that the score does not, so it needs more evidence.
_SIZE_THRESHOLD = 3.0
# Scale the optimiser's steps: long enough to reach a large effect, and shorter for many inputs.
_GAIN, _FEW_INPUTS = 4.0, 8
# On fewer rows the network helps less and standard errors are wider, so steps grow as those do.
_MANY_ROWS = 8_000


class DirectTerm(NamedTuple):
    """Whether a column has this code, or one of its smooth terms."""

    position: int
    code: int
    mean: float
    deviation: float


class DirectPath(nn.Module):
    """Each term is both an input and an output. Tensors are (terms, rows)."""

    positions: Tensor
    codes: Tensor
    means: Tensor
    deviations: Tensor
    scale: Tensor
    thresholds: Tensor

    def __init__(
        self, columns: Sequence[Column], context: int, reader: CellReader, rows: float
    ) -> None:
        super().__init__()
        terms = [*_smooth_terms(columns, reader), *_code_terms(columns, rows)]
        terms = sorted(sorted(terms, key=lambda term: -term.deviation)[:_MAX_TERMS])
        self.rows, self.size = rows, len(terms)
        self.places: dict[tuple[int, int | None], int] = {
            (term.position, term.code): place for place, term in enumerate(terms)
        }
        positions, codes, means, deviations = torch.tensor(terms).view(self.size, 4, 1).unbind(1)
        # The last input is the intercept, which has no prior. A context is never predicted.
        is_input = F.pad(positions > positions.T, (0, 1), value=True) & (positions >= context)
        inputs = is_input.sum(1, keepdim=True)
        doubt = torch.where(codes == SIZE, _SIZE_THRESHOLD, 1)
        weights = int((is_input[:, :-1] & (doubt * doubt.T == 1)).sum())
        thresholds = _MARGIN * _threshold(weights, rows) * doubt * doubt.T
        gain = _GAIN * max(1, _MANY_ROWS / rows) ** 0.5
        keep(
            self,
            positions=positions[:, 0].long(),
            codes=codes.long(),
            means=means,
            deviations=deviations,
            scale=is_input * gain / (inputs + _FEW_INPUTS).sqrt(),
            thresholds=thresholds,
        )
        self.weight = nn.Parameter(torch.zeros(is_input.shape))

    def find(self, position: int, codes: Iterable[int | None]) -> list[int]:
        """The row of `effects` for each code. The last row, of zeros, is for those with no term."""
        return [self.places.get((position, code), self.size) for code in codes]

    def span(self, position: int) -> slice:
        """The terms of one column."""
        return slice(
            int((self.positions < position).sum()), int((self.positions <= position).sum())
        )

    def read(self, cells: EncodedCells, reader: CellReader, position: int | None = None) -> Tensor:
        """The standardised terms of all columns, or of the one that `cells` holds."""
        span = ALL if position is None else self.span(position)
        columns, codes = self.positions[span] - (position or 0), self.codes[span]
        feature = (codes == SIZE).long()
        smooth = reader.features.take(cells.pieces[columns] * FEATURES + feature)
        values = torch.where(codes < 0, smooth, cells.codes[columns] == codes)
        return (values - self.means[span]) / self.deviations[span]

    def effects(self, values: Tensor, position: int | None = None) -> Tensor:
        """What the earlier terms add to each output, of all columns or of one."""
        span = ALL if position is None else self.span(position)
        weight = self.weight[span] * self.scale[span]
        effects = torch.addmm(weight[:, -1:], weight[:, :-1], values)
        before = span.start or 0
        return F.pad(effects, (0, 0, before, self.size + 1 - before - len(effects)))

    def penalty(self) -> Tensor:
        """A row's share of the prior. It is a lasso near zero, and flat far from it."""
        errors = (self.weight * self.scale)[:, :-1].abs() * self.deviations * self.rows**0.5
        penalties = -self.thresholds * _REACH * (-errors / _REACH).expm1()
        return penalties.sum() / self.rows


def _threshold(weights: int, rows: float) -> float:
    """In standard errors. Below it, a weight is held at zero.

    A chance weight of z standard errors gains z^2 / rows. Counting only those beyond t, the mean
    of z^2 is the chance that a chi-square with three degrees of freedom exceeds t^2.
    """
    return float(chdtri(3, min(1, _CHANCE_GAIN * rows / max(weights, 1)))) ** 0.5


def _smooth_terms(columns: Sequence[Column], reader: CellReader) -> Iterator[DirectTerm]:
    for position, column in enumerate(columns):
        # Of two values, one code's term says all.
        if isinstance(column, NumberColumn) and column.missing > 2:
            shares, features = np.repeat(column.counts, PIECES), reader.features_of(position)
            for code, values in zip((SCORE, SIZE), features.T.numpy(), strict=False):
                mean = np.average(values, weights=shares)
                deviation = np.average((values - mean) ** 2, weights=shares) ** 0.5
                if deviation**2 * shares.sum() / PIECES >= _MIN_ROWS:
                    yield DirectTerm(position, code, float(mean), float(deviation))


def _code_terms(columns: Sequence[Column], rows: float) -> Iterator[DirectTerm]:
    for position, column in enumerate(columns):
        shares = np.array(column.counts) / sum(column.counts)
        has_term = np.minimum(shares, 1 - shares) * rows >= _MIN_ROWS
        if isinstance(column, NumberColumn) and column.missing > _FEW_VALUES:
            has_term[:-1] &= is_peak(column) | is_frequent_value(column, _FEW_VALUES)
        # Where all codes have terms, one that stands out is the reference of the others.
        if shares[has_term].sum() > 1 - _MIN_ROWS / rows and shares.max() > 1 / _FEW_VALUES:
            has_term[shares.argmax()] = False
        for code in np.flatnonzero(has_term).tolist():
            share = float(shares[code])
            yield DirectTerm(position, code, share, (share * (1 - share)) ** 0.5)
