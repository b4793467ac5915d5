"""Whole people under differential privacy, as docs/results-privacy.md gives them.

python benchmarks/private_people.py baseball|diabetes130 [KEY=VALUE ...] [--runs 1]

The people are dealt to ten sites at random. Succession is the correlation of a number with that in
the person's row before. Its mean is over the columns where the real one is at least 0.2.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedgen

SITES, CLEAR = 10, 0.2
PRIVATE = ["privacy=dp", "privacy.epsilon=3", "privacy.noise=shared"]


def baseball(folder):
    tables = {name: pd.read_csv(folder / f"{name}.csv") for name in ("players", "batting")}
    tables["batting"] = tables["batting"].sort_values("year", kind="stable")
    return tables, "player_id", ["data.order={batting: year}"]


def diabetes130(folder):
    rows = pd.read_csv(folder / "diabetes130.csv", low_memory=False).sort_values("encounter_id")
    return {"rows": rows}, "patient_nbr", ["data.person=patient_nbr"]


def succession(rows, person):
    numbers = rows.select_dtypes("number").drop(columns=person, errors="ignore").astype(float)
    numbers = numbers[[name for name in numbers if not name.endswith("_id") and name != "year"]]
    return numbers.corrwith(numbers.groupby(rows[person]).shift())


def main(name, overrides, runs):
    read = {"baseball": baseball, "diabetes130": diabetes130}[name]
    tables, person, settings = read(Path(os.environ["FEDGEN_DATA"], name))
    top, child = next(iter(tables)), next(reversed(tables))
    people = np.random.default_rng(0).permutation(tables[top][person].unique())
    sites = [
        {table: rows[rows[person].isin(chosen)] for table, rows in tables.items()}
        for chosen in np.array_split(people, SITES)
    ]
    if len(tables) == 1:
        sites = [site[top] for site in sites]
    real = succession(tables[child], person).loc[lambda found: found >= CLEAR]
    for seed in range(runs):
        started = time.process_time()
        model = fedgen.fit(sites, *PRIVATE, *settings, *overrides, seed=seed)
        seconds, samples = time.process_time() - started, model.sample(len(people), seed=seed)
        rows = samples[child] if len(tables) > 1 else samples
        kept = succession(rows, person).reindex(real.index).fillna(0)
        print(pd.DataFrame({"real": real, "samples": kept}).round(2).T.to_string())
        sizes = len(rows) / len(people), len(tables[child]) / len(people)
        print(
            f"rows a person {sizes[0]:.2f}, real {sizes[1]:.2f};",
            f"succession {kept.mean():.2f}, real {real.mean():.2f}; {seconds:.0f} CPU s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("name", choices=["baseball", "diabetes130"])
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--runs", type=int, default=1)
    main(**vars(parser.parse_intermixed_args()))
