"""The table figures of docs/results-privacy.md. Tables are read from $FEDGEN_DATA.

python benchmarks/private_tables.py adult privacy.epsilon=1 privacy.noise=shared
python benchmarks/private_tables.py credit_default --runs 3
python benchmarks/private_tables.py heart4 --runs 5
python benchmarks/private_tables.py adult --score SAMPLES.csv

Each site has its own file, and a run is told neither the target nor, except for heart4, anything
about the columns. `--score` takes another tool's samples, such as those of private_baselines.py.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedgen
from fedgen.config.compose import compose
from fedgen.data.source import source_of
from fedgen.tables.read import read_table
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.suite import table_scores

SHOWN = ("shape_error", "detection_auc", "tstr_auc", "trtr_auc")
# What a cardiologist could say without the rows.
HEART_COLUMNS = """data.columns={
    age: {kind: integer, min: 20, max: 90}, sex: {values: [0, 1]}, cp: {values: [1, 2, 3, 4]},
    trestbps: {kind: integer, min: 0, max: 220}, chol: {kind: integer, min: 0, max: 700},
    fbs: {values: [0, 1]}, restecg: {values: [0, 1, 2]}, exang: {values: [0, 1]},
    thalach: {kind: integer, min: 50, max: 220}, oldpeak: {kind: number, min: -3, max: 7},
    slope: {values: [1, 2, 3]}, ca: {values: [0, 1, 2, 3]}, thal: {values: [3, 6, 7]},
    num: {values: [0, 1]}}"""


def read(name, file):
    return pd.read_csv(Path(os.environ["FEDGEN_DATA"], name, file))


def split(table, seed):
    test = table.sample(frac=0.2, random_state=seed)
    return table.drop(test.index), test


def shards(table, by, seed):
    """Sorted by a column, and two of twenty shards to each site."""
    pieces = np.array_split(table.reset_index(drop=True).sort_values(by, kind="stable").index, 20)
    hands = np.random.default_rng(seed).permutation(20).reshape(10, 2)
    return [table.iloc[np.r_[pieces[one], pieces[other]]] for one, other in hands]


def adult(seed):
    source = source_of(compose(["data=adult"]).data)
    train, test = source.load_train().frame, source.load_test().frame
    return shards(train, "occupation", seed), test, "income", []


def credit_default(seed):
    train, test = split(read("credit_default", "credit_default.csv"), seed)
    return shards(train, "AGE", seed), test, "default_payment_next_month", []


def heart4(seed):
    names = ("cleveland", "hungarian", "switzerland", "va")
    tables = [read("heart4", f"{name}.csv") for name in names]
    parts = [split(table.assign(num=table["num"].clip(upper=1)), seed) for table in tables]
    test = pd.concat([test for _, test in parts])
    return [train for train, _ in parts], test, "num", [" ".join(HEART_COLUMNS.split())]


def fitted(sites, seed, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        job = [f"output_dir={folder}", f"seed={seed}", "evaluation.generator=false", *overrides]
        metrics = fedgen.run("privacy=dp", "runtime=local", *job, sites=sites).metrics
        costs = {"exchanges": metrics["run.exchanges"], "cpu_s": time.process_time() - started}
        costs["dead_columns"] = metrics.get("privacy.dead_columns", 0)
        return fedgen.load(folder).sample(sum(map(len, sites)), seed=seed), costs


def main():
    tables = {table.__name__: table for table in (adult, credit_default, heart4)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--score", type=Path)
    args = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    results = []
    for seed in range(args.first_seed, args.first_seed + args.runs):
        sites, test, target, declared = tables[args.table](seed)
        train = pd.concat(sites)
        if args.score:
            samples, more = pd.read_csv(args.score), {}
        else:
            samples, more = fitted(sites, seed, *declared, *args.overrides)
        if "PAY_AMT1" in train:
            more |= {"payment": samples["PAY_AMT1"].mean(), "real": train["PAY_AMT1"].mean()}
        compared = compare(read_table(train), samples, test, target=target)
        scores = table_scores(compared, ["shape", "detection", "target"])
        results.append({key: scores[key] for key in SHOWN} | more)
    frame = pd.DataFrame(results)
    print(args.table, *args.overrides)
    print(pd.concat([frame, frame.mean().to_frame("mean").T]).round(3).to_string())


if __name__ == "__main__":
    main()
