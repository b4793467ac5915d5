"""The figures of docs/results-tables.md.

python benchmarks/table_synthesis.py run data=adult partition.by=occupation seed=1
python benchmarks/table_synthesis.py run magic seed=1 output_dir=RUN
python benchmarks/table_synthesis.py library tvae data=abalone data.validation=0.2 seed=1
python benchmarks/table_synthesis.py argn magic seed=1
CART_PYTHON=ENV/bin/python python benchmarks/table_synthesis.py cart magic seed=1
python benchmarks/table_synthesis.py sample RUN 500000 [COLUMN=VALUE ...]

`run` trains fedgen's generator, and `library` the ctgan package's, on the same rows.
`argn` trains TabularARGN on the pooled rows, and needs the mostlyai-engine package.
`cart` trains sequential CART on them, in an environment that has synthpop-py.
All four print the same scores. `sample` times drawing rows from a finished run.
A name in TABLES stands for $FEDGEN_DATA/NAME/NAME.csv, dealt to ten skewed sites.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import fedgen
from fedgen.config.compose import compose
from fedgen.data.source import source_of
from fedgen.data.split import SimulatedSplit
from fedgen.tables.read import read_table
from fedgen.tables.scores.comparison import compare
from fedgen.tables.scores.suite import table_scores

MEASURES = ["shape", "trend", "detection", "target", "copies", "closest"]
SHOWN = [
    "shape_error",
    "trend_error",
    "detection_auc",
    "tstr_auc",
    "trtr_auc",
    "tstr_r2",
    "trtr_r2",
    "exact_copies",
    "dcr_nearer_train",
]
# TabularARGN stops early by itself. Its own limit is 100 epochs.
ARGN_EPOCHS = 40
# The column to predict, which training is not told, and the column by which the sites differ.
TABLES = {
    "magic": ("class", "class"),
    "california": ("median_house_value", "ocean_proximity"),
    "shoppers": ("Revenue", "Month"),
    "beijing": ("pm2.5", "month"),
    "credit_default": ("default_payment_next_month", "AGE"),
}


def spelled_out(overrides):
    for override in overrides:
        if override in TABLES:
            path = Path(os.environ["FEDGEN_DATA"], override, f"{override}.csv")
            yield from ["data=table", f"data.path={path}", "data.validation=0.2", "data.holdout=0"]
            yield "runtime=local"
            if "partition=centralized" not in overrides:
                yield from [f"partition.by={TABLES[override][1]}", "aggregation=secure"]
        else:
            yield override


def rows_of(overrides):
    settings = compose(list(spelled_out(overrides)))
    split = SimulatedSplit(settings)
    test = split.validation or source_of(settings.data).load_test()
    return settings, split.pooled().train, test


def show(settings, train, test, synthetic, **more):
    name = settings.data.path and settings.data.path.stem
    target = TABLES[name][0] if name in TABLES else source_of(settings.data).usual_target
    scores = table_scores(compare(train, synthetic, test, target=target), MEASURES)
    # SDMetrics bins each table over its own range, so one real outlier moves every bin.
    real, fake = train.frame.copy(), synthetic.copy()
    for name in {*real.select_dtypes("number")} & {*fake.select_dtypes("number")}:
        low, high = max(real[name].min(), fake[name].min()), min(real[name].max(), fake[name].max())
        real[name], fake[name] = real[name].clip(low, high), fake[name].clip(low, high)
    shared_range = table_scores(compare(read_table(real), fake), ["trend"])["trend_error"]
    figures = {key: scores[key] for key in SHOWN if scores.get(key) is not None}
    figures |= {"trend_error_in_shared_range": shared_range, **more}
    print(" ".join(f"{key}={value:.4g}" for key, value in figures.items()), flush=True)


def run(*overrides):
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        job = [f"output_dir={folder}", "evaluation.generator=false", *spelled_out(overrides)]
        result = fedgen.run(*job)
        seconds = time.process_time() - started
        settings, train, test = rows_of(overrides)
        synthetic = fedgen.load(result.path).sample(len(train), seed=settings.seed)
    exchanges, sent = (result.metrics[f"run.{name}"] for name in ("exchanges", "bytes_up"))
    costs = {"exchanges": exchanges, "mb_up": sent / 1e6, "cpu_seconds": seconds}
    show(settings, train, test, synthetic, **costs)


def library(kind, *overrides):
    import ctgan

    settings, train, test = rows_of([f"generator={kind}", "partition=centralized", *overrides])
    categories = [name for name, kind in train.kinds.items() if kind == "category"]
    frame = train.frame.fillna(dict.fromkeys(categories, "?"))
    torch.manual_seed(settings.seed)
    np.random.seed(settings.seed)
    started = time.process_time()
    epochs = settings.generator.rounds * (settings.generator.local_epochs or 10)
    model = {"ctgan": ctgan.CTGAN, "tvae": ctgan.TVAE}[kind](epochs=epochs, enable_gpu=False)
    model.fit(frame, categories)
    seconds = time.process_time() - started
    synthetic = model.sample(len(frame)).replace("?", None)
    # The package leaves rounding and range to its caller, and fedgen does both.
    for name in frame.columns.difference(categories):
        step = np.diff(np.unique(frame[name])).min().round(10)
        rounded = ((synthetic[name] / step).round() * step).round(10)
        synthetic[name] = rounded.clip(frame[name].min(), frame[name].max())
    show(settings, train, test, pd.DataFrame(synthetic), cpu_seconds=seconds)


def argn(name, *overrides):
    from mostlyai.engine import TabularARGN

    settings, train, test = rows_of([name, "partition=centralized", *overrides])
    started = time.process_time()
    model = TabularARGN(max_epochs=ARGN_EPOCHS, random_state=settings.seed).fit(train.frame)
    seconds = time.process_time() - started
    synthetic = model.sample(len(train))
    numbers = [name for name, kind in train.kinds.items() if kind in ("integer", "number")]
    synthetic = synthetic.astype(dict.fromkeys(numbers, float))
    show(settings, train, test, synthetic, cpu_seconds=seconds)


def cart(*overrides):
    settings, train, test = rows_of(["partition=centralized", *overrides])
    with tempfile.TemporaryDirectory() as folder:
        real, sampled = Path(folder, "real.csv"), Path(folder, "sampled.csv")
        train.frame.to_csv(real, index=False)
        script = Path(__file__).with_name("sequential_cart.py")
        command = [os.environ["CART_PYTHON"], script, real, sampled, str(settings.seed)]
        seconds = float(subprocess.check_output(command))
        show(settings, train, test, pd.read_csv(sampled), cpu_seconds=seconds)


def sample(path, rows="500000", *conditions):
    model, rows = fedgen.load(path), int(rows)
    where = dict(condition.split("=") for condition in conditions)
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            name: lambda name=name: model._write_samples(Path(folder, name), rows, where, 0)
            for name in ("rows.csv", "rows.parquet")
        }
        if not where:  # Conditions are in the command line's form, which only files take.
            jobs["DataFrame"] = lambda: model.sample(rows, seed=0)
        for name, job in jobs.items():
            cpu, wall = time.process_time(), time.perf_counter()
            job()
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            speed = f"{rows / wall:,.0f} rows/s, {rows / cpu:,.0f} a CPU s"
            print(f"{name}: {cpu:.1f} CPU s, {speed}, {peak:.0f} MB")


if __name__ == "__main__":
    commands = {command.__name__: command for command in (run, library, argn, cart, sample)}
    commands[sys.argv[1]](*sys.argv[2:])
