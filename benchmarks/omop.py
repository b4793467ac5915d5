"""A database in the OMOP model, as docs/results-people.md gives it.

python benchmarks/omop.py FOLDER MODEL_FILE [KEY=VALUE ...] [--sites 3] [--seed 0]

FOLDER has one CSV file a table. Its people are dealt to sites, and nothing is declared.
The same figures for one half of the real people against the other show what chance gives.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import fedgen

EVENTS = ("condition_occurrence", "drug_exposure", "procedure_occurrence", "measurement")


def split(tables, parts, seed):
    ids = np.random.default_rng(seed).permutation(tables["person"]["person_id"])
    for chosen in np.array_split(ids, parts):
        yield {
            name: rows[rows["person_id"].isin(chosen)] if "person_id" in rows else rows
            for name, rows in tables.items()
        }


def prevalences(tables, name):
    holders = tables[name].groupby(f"{name.split('_')[0]}_concept_id")["person_id"].nunique()
    return holders / len(tables["person"])


def compared(real, other):
    for name in EVENTS:
        rows = [len(tables[name]) / len(tables["person"]) for tables in (real, other)]
        truth = prevalences(real, name)
        fit = r2_score(truth, prevalences(other, name).reindex(truth.index, fill_value=0))
        print(
            f"  {name}: {rows[1]:.1f} rows a person (real {rows[0]:.1f}), prevalence R² {fit:.3f}"
        )
    visits = other["visit_occurrence"].merge(other["death"], on="person_id")
    is_late = pd.to_datetime(visits["visit_start_date"]) > pd.to_datetime(visits["death_date"])
    print(f"  visits after a death: {is_late.sum()}")


def main(folder, model_file, overrides, sites, seed):
    # One vocabulary is called None.
    options = {"keep_default_na": False, "na_values": [""], "low_memory": False}
    real = {path.stem: pd.read_csv(path, **options) for path in folder.glob("*.csv")}
    started = time.process_time()
    model = fedgen.fit(list(split(real, sites, seed)), *overrides, seed=seed)
    model.save(model_file)
    trained = time.process_time()
    samples = model.sample(len(real["person"]), seed=seed)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"CPU s: {trained - started:.0f} to train, {time.process_time() - trained:.0f} to sample")
    print(f"Peak GB: {peak:.1f}\nSamples against all real people")
    compared(real, samples)
    print("One half of the real people against the other")
    compared(*split(real, 2, seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model_file", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--sites", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_intermixed_args()))
