"""The figures of docs/results-people.md.

python benchmarks/related_tables.py FOLDER [KEY=VALUE ...] [--sites 10] [--by COLUMN] [--times 1]
    [--share "TABLE: CONDITION" ...] [--argn MINUTES]

FOLDER has one CSV file a table. A fifth of its people are held out, and the rest are sorted by a
column of the top table and cut into sites. `--times` repeats the people under new keys.
`--share` counts the rows that meet a condition on their own and their parent's columns.
`--argn` trains TabularARGN on two pooled tables instead, and needs the mostlyai-engine package.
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
from fedgen.tables.read.dictionary import Dictionary


def repeated(frames, layout, times):
    def copy(name, number):
        keys = frames[name][list(layout.keys(name))].convert_dtypes().astype("string")
        return frames[name].assign(**(keys + f"-{number}"))

    return frames | {
        name: pd.concat([copy(name, number) for number in range(times)], ignore_index=True)
        for name in layout.tree
    }


class Argn:
    """A model of the parents, and one of their rows, which gets most of the time."""

    def __init__(self, tables, layout, order, minutes, seed):
        from mostlyai.engine import TabularARGN

        (self.link,), key = layout.links, layout.links[0].column
        parents, rows = tables[self.link.parent], tables[self.link.table]
        context = {"tgt_context_key": key, "ctx_data": parents, "ctx_primary_key": key}
        self.top = TabularARGN(max_training_time=minutes / 10, random_state=seed)
        self.top.fit(parents.drop(columns=key))
        self.rows = TabularARGN(max_training_time=minutes * 0.9, random_state=seed, **context)
        self.rows.fit(rows.sort_values([key, *order.values()], kind="stable"))

    def sample(self, n, seed):
        parents = self.top.sample(n).assign(**{self.link.column: range(n)})
        return {self.link.parent: parents, self.link.table: self.rows.sample(ctx_data=parents)}


def share(tables, layout, check):
    name, condition = check.split(":")
    link = next(link for link in layout.links if link.table == name)
    rows = tables[name].merge(tables[link.parent], on=link.column)
    rows = rows[[column for column in rows if column in condition.split()]].dropna()
    return rows.apply(pd.to_datetime).eval(condition).mean()


def main(folder, overrides, sites, by, times, seed, checks, argn):
    data = compose(["data=tables", *overrides]).data
    frames = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    people = read_people(frames, data, Dictionary())
    if times > 1:
        frames = repeated(frames, people.layout, times)
        people = read_people(frames, data, Dictionary())
    top, owners = people.layout.top, people.owners

    def of(chosen):
        return frames | {name: frames[name][np.isin(owners[name], chosen)] for name in owners}

    unseen, seen = np.split(
        np.random.default_rng(seed).permutation(len(people)), [len(people) // 5]
    )
    if by:
        seen = seen[np.argsort(frames[top][by].to_numpy()[seen], kind="stable")]
    started = time.process_time()
    if argn:
        model = Argn(of(seen), people.layout, data.order, argn, seed)
    else:
        parts = [of(part) for part in np.array_split(seen, sites)]
        model = fedgen.fit(parts, *overrides, seed=seed)
    trained = time.process_time()
    synthetic = model.sample(len(seen), seed=seed)
    figures = {
        "rows": sum(map(len, of(seen).values())),
        "fit_cpu_s": trained - started,
        "sample_cpu_s": time.process_time() - trained,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(shown(figures), flush=True)
    for check in checks:
        real, made = (share(side, people.layout, check) for side in (of(seen), synthetic))
        print(f"{check}: {real:.1%} of the real rows, {made:.1%} of the samples")
    reading = {name: getattr(data, name) for name in ("columns", "keys", "order", "person")}
    print(shown(fedgen.evaluate(of(seen), synthetic, holdout=of(unseen), **reading).metrics))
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
    parser.add_argument("--share", dest="checks", action="append", default=[])
    parser.add_argument("--argn", type=float)
    main(**vars(parser.parse_intermixed_args()))
