"""Each weight's mean, without the sites at either extreme (Yin et al., 2018)."""

from torch import Tensor

from fedgen.learning.robust import RobustStrategy, trimmed_mean


class TrimmedMean(RobustStrategy):
    def combine(self, changes: Tensor, rows: Tensor) -> Tensor:
        return trimmed_mean(changes, self.bad_sites(len(changes)))


STRATEGY = TrimmedMean
