"""The median of each weight over the sites (Yin et al., 2018). Rows do not count."""

from torch import Tensor

from fedgen.learning.robust import RobustStrategy, trimmed_mean


class Median(RobustStrategy):
    def combine(self, changes: Tensor, rows: Tensor) -> Tensor:
        return trimmed_mean(changes, (len(changes) - 1) // 2)


STRATEGY = Median
