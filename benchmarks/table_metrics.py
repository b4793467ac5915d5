"""The table scores on Adult, for stand-ins whose quality is known, and the CPU time of scoring.

Half of adult.data plays the training rows, and adult.test is the holdout.
Run: python benchmarks/table_metrics.py
"""

import time

import numpy as np
import pandas as pd

from fedgen.api.evaluate import evaluate
from fedgen.config.settings import DataSettings
from fedgen.data.source import source_of


def main() -> None:
    data, rng = DataSettings(name="adult", modality="tables"), np.random.default_rng(0)
    rows, holdout = source_of(data).load_train().frame, source_of(data).load_test().frame
    real, fresh = (rows.take(half) for half in np.array_split(rng.permutation(len(rows)), 2))
    few = len(real) // 20
    stand_ins = {
        "other real rows": fresh,
        "5% copied": pd.concat([real[:few], fresh[few:]]),
        "a copy": real,
        "shuffled columns": real.apply(lambda column: rng.permutation(column.to_numpy())),
    }
    results = {}
    for name, synthetic in stand_ins.items():
        started = time.process_time()
        metrics = evaluate(real, synthetic, holdout=holdout, target="income").metrics
        results[name] = metrics | {"cpu_seconds": time.process_time() - started}
    print(pd.DataFrame(results).round(4).to_string())


if __name__ == "__main__":
    main()
