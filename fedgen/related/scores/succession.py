"""Whether each column follows its own previous row as closely in samples as in the real rows."""

from collections.abc import Iterator

import numpy as np

from fedgen.related.summary import Summary, correlations
from fedgen.report.verdict import Fault
from fedgen.tensors import Tensors

# In standard errors, a difference that is no chance among a table's columns.
_SURE = 3.5
# Of a correlation, beyond chance.
_WARN, _FAIL = 0.05, 0.1
# The correlation of a rarer indicator rests on too few rows for that standard error.
_MIN_VARIANCE = 0.05


def lost_succession(real: Tensors, synthetic: Summary) -> Iterator[tuple[str, Fault]]:
    """`real` is a total of `Summary.moments`. Yields each fault with its table."""
    sides = real, synthetic.moments()
    for table in synthetic.schema.layout.tree[1:]:
        key = f"succession:{table}"
        people = np.array([[float(side[f"people in {key}"])] for side in sides])
        if not people.all():
            continue
        found = np.array([correlations(side[key]).diagonal().numpy() for side in sides])
        # A person's rows are no independent evidence, so each person counts as one pair.
        error = np.sqrt(((1 - found**2) ** 2 / people).sum(axis=0))
        excess = abs(found[0] - found[1]) - _SURE * error
        products, squares, _ = real[key]
        variances = squares[1:, 0] / products[0, 0] - (products[1:, 0] / products[0, 0]) ** 2
        excess[variances.numpy() < _MIN_VARIANCE] = 0
        names, told = synthetic.feature_names(table), set()
        for feature in np.argsort(-excess)[: (excess >= _WARN).sum()]:
            name = names[feature]
            if name in told or name not in synthetic.schema.layout.headers[table]:
                continue
            told.add(name)
            sentence = (
                f"From one row to the next, {name!r} has a correlation of {found[1, feature]:.2f} "
                f"in the samples, and of {found[0, feature]:.2f} in the real rows."
            )
            is_grave = excess[feature] >= _FAIL
            yield table, Fault("fail" if is_grave else "warn", excess[feature], sentence, (name,))
