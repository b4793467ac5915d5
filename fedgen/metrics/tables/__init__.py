"""Private. Scores of a synthetic table, against real rows and against a holdout."""

from fedgen.metrics.tables.comparison import Comparison, compare
from fedgen.metrics.tables.suite import Scores, table_scores

__all__ = ["Comparison", "Scores", "compare", "table_scores"]
