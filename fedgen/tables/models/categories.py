"""The deep network's distribution of a category, or of a number with few values."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedgen.tables.columns import CategoryColumn, Column
from fedgen.tables.models.cells import PIECES, CellReader, EncodedCells, Seen
from fedgen.tables.models.direct import SCORE, SIZE, DirectPath
from fedgen.tables.models.layers import ALL, NEVER, ColumnLinear, keep, only, padded
from fedgen.tables.models.lookalikes import NONE
from fedgen.tables.models.sequential import CodePrediction

# Small weights must be able to lift one value above thousands.
_REPEAT_SCALE = 3.0


class CodeHead(nn.Module):
    """A logit for each code, for columns of similar sizes. They start at the schema's counts.

    One more output favours the value that a column's source holds in the same row.
    """

    prior: Tensor
    sources: Tensor
    repeats: Tensor
    terms: Tensor
    smooth: Tensor

    def __init__(self, table: Sequence[Column], sources: dict[int, int], width: int) -> None:
        """`sources` has the position of each of this head's columns, and that of its source."""
        super().__init__()
        self.columns = [table[position] for position in sources]
        logs = ((torch.tensor(column.counts) + 1e-3).log() for column in self.columns)
        repeats = (
            [] if source == NONE else _same_codes(table[source], table[position])
            for position, source in sources.items()
        )
        keep(
            self,
            prior=padded(logs, NEVER)[:, :, None],
            sources=list(sources.values()),
            # By the source's code plus 1. The first entry is for an empty cell.
            repeats=padded(([NONE, *codes] for codes in repeats), NONE).long(),
        )
        self.linear = ColumnLinear(len(sources), width, self.prior.shape[1] + 1, gain=0)

    def connect(self, direct: DirectPath, positions: list[int], reader: CellReader) -> None:
        """A code's term moves its logit. A number's smooth terms tilt all of its logits."""
        codes = [*range(self.prior.shape[1]), SCORE, SIZE]
        smooth = [reader.features_of(position)[::PIECES, :2] for position in positions]
        keep(self, terms=[direct.find(p, codes) for p in positions], smooth=padded(smooth, 0))

    def logits(self, hidden: Tensor, seen: Seen, columns: slice = ALL) -> Tensor:
        logits, lift = self.linear(hidden, columns).split(self.prior.shape[1], dim=1)
        logits = logits + self.prior[columns]
        if seen.effects is not None:
            effects = F.embedding(self.terms[columns], seen.effects)
            by_code, slopes = effects.split([logits.shape[1], 2], dim=1)
            logits = (logits + by_code).baddbmm(self.smooth[columns], slopes)
        if self.repeats.shape[1] == 1:
            return logits
        held = (seen.numbers[self.sources[columns]] + 1).nan_to_num().long()
        codes = self.repeats[columns].gather(1, held)[:, None]
        return logits.scatter_add_(1, codes.clamp(min=0), _REPEAT_SCALE * lift * (codes != NONE))

    def loss(self, hidden: Tensor, cells: EncodedCells, seen: Seen, reader: CellReader) -> Tensor:
        chances = self.logits(hidden, seen).log_softmax(1)
        return -chances.gather(1, cells.codes[:, None]).sum((0, 1))

    def reshape(self, number: int, shares: Tensor, wanted: Tensor) -> None:
        self.linear.bias[number, : len(shares), 0] += (wanted / shares).log()

    def predict(self, number: int, hidden: Tensor, seen: Seen) -> CodePrediction:
        column, logits = self.columns[number], self.logits(hidden, seen, only(number))
        return CodePrediction(column, logits[0, : column.size].T)


def _same_codes(source: Column, column: Column) -> list[int]:
    """For each of the source's values, its code in the column."""
    assert isinstance(source, CategoryColumn) and isinstance(column, CategoryColumn)
    codes = {value: code for code, value in enumerate(column.values)}
    return [codes.get(value, NONE) for value in source.values]
