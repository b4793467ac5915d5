"""The mean of the sites' changes, none of which may be much longer than the median one."""

from torch import Tensor

from fedgen import extend


class Clipped(extend.RobustStrategy):
    class Options(extend.Options):
        limit: float

    def combine(self, changes: Tensor, rows: Tensor) -> Tensor:
        lengths = changes.norm(dim=1).clamp(min=1e-12)
        kept = (self.options.limit * lengths.median() / lengths).clamp(max=1)
        return (kept * rows / rows.sum()) @ changes
