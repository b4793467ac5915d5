"""CPU time and peak memory of reading a CSV file, at two sizes.

Run: python benchmarks/table_reading.py [ROWS ...]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from fedgen.tables.read import read_table


def write(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1500).strftime("%d.%m.%Y")
    columns = {
        "patient_id": np.arange(count),
        "visit": rng.choice(days, count),
        "region": rng.choice(["Nord", "Süd", "NA"], count),
        "code": rng.choice([f"{number:05}" for number in range(2000)], count),
        "age": rng.integers(0, 100, count),
        "weight": rng.normal(70, 9, count).round(1),
        "cost": rng.lognormal(7, 1, count).round(2),
        "score": rng.random(count),
    }
    pd.DataFrame(columns).to_csv(path, sep=";", decimal=",", index=False, encoding="cp1252")


def read(path: Path) -> tuple[float, float]:
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    read_table(path)
    seconds = time.process_time() - started
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    # A new process for each step, so that the peak is the reader's own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        for count in map(int, sys.argv[1:] or ["100000", "1000000"]):
            pool.submit(write, path := Path(folder, "rows.csv"), count).result()
            seconds, megabytes = pool.submit(read, path).result()
            size = path.stat().st_size / 2**20
            print(f"{count:,} rows, {size:.0f} MiB: {seconds:.1f} CPU s, {megabytes:.0f} MiB more")


if __name__ == "__main__":
    main()
