"""Fits a table with and without finding rules, and compares the samples with the real rows.

python benchmarks/rules.py admissions.csv --stay admittime dischtime [KEY=VALUE ...]
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd

import fedgen
from fedgen.tables.read import read_table
from fedgen.tables.schema.columns import as_numbers

_SAMPLES = 10_000


def worst_order(real: dict[str, np.ndarray], samples: dict[str, np.ndarray]) -> str:
    """Of the orders that every real row keeps, the one that most samples break."""
    shares = {"none": 0.0}
    for low, high in itertools.permutations(real, 2):
        if (real[low] < real[high]).any() and not (real[low] > real[high]).any():
            both = ~np.isnan(samples[low] + samples[high])
            shares[f"{low} <= {high}"] = (samples[low] > samples[high]).sum() / max(1, both.sum())
    worst = max(shares, key=shares.__getitem__)
    return f"{worst}, {shares[worst]:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--stay", nargs="+", required=True, help="a length, or a start and an end")
    parser.add_argument("--sites", type=int, default=3)
    parser.add_argument("--rows", type=int, help="use only so many")
    parser.add_argument("--find", nargs="+", default=["false", "true"])
    args = parser.parse_intermixed_args()
    rows = pd.read_csv(args.path, dtype=str, keep_default_na=False)
    rows = rows.sample(frac=1, random_state=0)[: args.rows]
    table = read_table(rows)
    kinds = {n: kind for n, kind in table.kinds.items() if kind in ("date", "integer", "number")}
    real = {name: as_numbers(table.frame[name]) for name in kinds}
    for find in args.find:
        start = time.process_time()
        sites = [rows[n :: args.sites] for n in range(args.sites)]
        model = fedgen.fit(sites, f"data.find_rules={find}", *args.settings)
        seconds = time.process_time() - start
        frame = read_table(model.sample(_SAMPLES, seed=0), kinds=kinds).frame
        samples = {name: as_numbers(frame[name]) for name in kinds}
        first, last = args.stay[0], args.stay[-1]
        stays = [np.nanmedian(own[last] - own[first] * (first != last)) for own in (real, samples)]
        print(f"find_rules={find}: {seconds:.0f} CPU s, rules: {'; '.join(model.rules)}")
        print(f"  median stay {stays[1]:g}, real {stays[0]:g}: {stays[1] / stays[0] - 1:+.1%}")
        print(f"  order broken most: {worst_order(real, samples)}", flush=True)


if __name__ == "__main__":
    main()
