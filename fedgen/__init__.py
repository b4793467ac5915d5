"""Train generative models across sites that cannot pool their data.

The public API is `__all__`, `fedgen.extend` for plug-ins, and `fedgen.typing` for annotations.
All else is private and may change.
"""

from fedgen.api.analyze import analyze
from fedgen.api.evaluate import evaluate
from fedgen.api.fit import fit
from fedgen.api.runs import load, run
from fedgen.api.sweep import sweep
from fedgen.errors import FedgenError

__all__ = ["FedgenError", "analyze", "evaluate", "fit", "load", "run", "sweep"]
