"""The figures of docs/people.md.

python benchmarks/related_tables.py FOLDER [KEY=VALUE ...] [--sites 10] [--by COLUMN] [--times 1]

FOLDER has one CSV file a table. A fifth of its people are held out, and the rest are sorted by a
column of the top table and cut into sites. `--times` repeats the people under new keys.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedgen
from fedgen.config.compose import compose
from fedgen.related.sources.tables import read_people


def repeated(frames, layout, times):
    def copy(name, number):
        keys = frames[name][list(layout.keys(name))].convert_dtypes().astype("string")
        return frames[name].assign(**(keys + f"-{number}"))

    return frames | {
        name: pd.concat([copy(name, number) for number in range(times)], ignore_index=True)
        for name in layout.tree
    }


def main(folder, overrides, sites, by, times, seed):
    data = compose(["data=tables", *overrides]).data
    frames = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    people = read_people(frames, data.columns, data.keys, data.person)
    if times > 1:
        frames = repeated(frames, people.layout, times)
        people = read_people(frames, data.columns, data.keys, data.person)
    top, owners = people.layout.top, people.owners

    def of(chosen):
        return frames | {name: frames[name][np.isin(owners[name], chosen)] for name in owners}

    unseen, seen = np.split(
        np.random.default_rng(seed).permutation(len(people)), [len(people) // 5]
    )
    if by:
        seen = seen[np.argsort(frames[top][by].to_numpy()[seen], kind="stable")]
    started = time.process_time()
    model = fedgen.fit([of(part) for part in np.array_split(seen, sites)], *overrides, seed=seed)
    trained = time.process_time()
    synthetic = model.sample(len(seen), seed=seed)
    figures = {
        "rows": sum(map(len, of(seen).values())),
        "fit_cpu_s": trained - started,
        "sample_cpu_s": time.process_time() - trained,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    reading = {name: getattr(data, name) for name in ("columns", "keys", "order", "person")}
    print(
        shown(figures | fedgen.evaluate(of(seen), synthetic, holdout=of(unseen), **reading).metrics)
    )
    print("the held-out people:", shown(fedgen.evaluate(of(seen), of(unseen), **reading).metrics))


def shown(figures):
    numbers = {key: value for key, value in figures.items() if isinstance(value, int | float)}
    return " ".join(f"{key}={value:.4g}" for key, value in numbers.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--sites", type=int, default=10)
    parser.add_argument("--by")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_intermixed_args()))
