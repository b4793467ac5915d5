"""Time and memory of the default table model on a made-up table of any size, at ten sites.

python benchmarks/table_scale.py ROWS COLUMNS [KEY=VALUE ...]

Each column follows the one before it, with a correlation of 0.8, and every third is cut into eight
categories. The last figure is the mean rank correlation of neighbours, in real rows and in samples.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedgen

SITES = 10


def site(number, rows, columns):
    rng = np.random.default_rng(number)
    cells, level = {}, rng.normal(number / SITES - 0.5, 1, rows)
    for index in range(columns):
        level = 0.8 * level + rng.normal(0, 0.6, rows)
        grades = np.array(list("abcdefgh"))[(2 * level + 4).clip(0, 7).astype(int)]
        cells[f"c{index}"] = (grades, (50 + 10 * level).round(1), np.exp(level + 5).round(2))[
            index % 3
        ]
    return pd.DataFrame(cells)


def neighbours(frame):
    ranks = frame.rank()
    return ranks.corrwith(ranks.shift(axis=1)).mean()


def main(rows, columns, *overrides):
    rows, columns = int(rows), int(columns)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.parquet") for number in range(SITES)]
        for number, path in enumerate(paths):
            site(number, rows // SITES, columns).to_parquet(path)
        started = time.process_time()
        model = fedgen.fit(paths, "runtime=local", *overrides)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    real = pd.concat(site(number, 1000, columns) for number in range(SITES))
    print(
        f"{rows:,} rows of {columns} columns: {seconds:.0f} CPU s, {peak:.0f} MB, neighbours "
        f"{neighbours(real):.3f} real and {neighbours(model.sample(10_000, seed=0)):.3f} sampled"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
