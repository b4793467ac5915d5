"""MST or AIM on Adult's pooled training rows, for `private_tables.py adult --score OUT.csv`.

python benchmarks/private_baselines.py mst|aim EPSILON OUT.csv

It needs `pip install dpmm==0.1.9` in an environment of its own, and does not import fedgen. The
categories and the bins are taken from the real rows at no cost, which favours these baselines.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from dpmm.pipelines import AIMPipeline, MSTPipeline

HEADER = (
    "age workclass fnlwgt education education-num marital-status occupation relationship "
    "race sex capital-gain capital-loss hours-per-week native-country income"
)
BINS = 32


def binned(cells):
    """The commonest number has its own bin, and the others are cut at their quantiles."""
    if cells.dtype != object and cells.nunique() > BINS:
        mode = cells.mode()[0]
        cuts = cells[cells != mode].quantile(np.arange(1, BINS) / BINS, interpolation="lower")
        cells = np.searchsorted(np.union1d(cuts, [mode - 1, mode]), cells)
    return pd.factorize(cells, sort=True)[0]


def main(method, epsilon, out):
    path = Path(os.environ["FEDGEN_DATA"], "adult", "adult.data")
    real = pd.read_csv(path, names=HEADER.split(), skipinitialspace=True)
    codes, started = real.apply(binned), time.process_time()
    pipeline = {"mst": MSTPipeline, "aim": AIMPipeline}[method](
        epsilon=float(epsilon),
        delta=1e-5,
        disable_processing=True,
        n_jobs=1,
        gen_kwargs={"n_iters": 1000},
    )
    pipeline.fit(codes, domain=(codes.max() + 1).to_dict())
    drawn, rng = pipeline.generate(len(real)), np.random.default_rng(0)
    print(f"cpu_s={time.process_time() - started:.0f}")
    for name, cells in real.items():
        ends = cells.groupby(codes[name]).agg(["min", "max"]).loc[drawn[name]]
        low, high = ends.to_numpy().T
        drawn[name] = low if cells.dtype == object else rng.integers(low, high + 1)
    drawn[real.columns].replace("?", None).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
