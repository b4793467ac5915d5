"""Whether a synthetic stay makes sense across eICU's tables, as in docs/results-people.md.

python benchmarks/eicu.py FOLDER MODEL_FILE [KEY=VALUE ...] [--sites 5] [--seed 0]

FOLDER has the eICU demo's CSV files. Its hospitals are dealt to sites, and nothing is declared.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import fedgen

STAY, SAMPLES = "patientunitstayid", 15_000
DIAGNOSES = {
    "sepsis": "sepsis",
    "arrest": "cardiac arrest",
    "breathing": "acute respiratory failure",
    "ketoacidosis": "DKA",
}
FORMULA = "died ~ age + is_male + apachescore + sepsis + arrest + breathing"


def split(tables, parts, seed):
    stays = tables["patient"]
    hospitals = np.random.default_rng(seed).permutation(stays["hospitalid"].unique())
    for chosen in np.array_split(hospitals, parts):
        ids = stays.loc[stays["hospitalid"].isin(chosen), STAY]
        yield {name: t[t[STAY].isin(ids)] if STAY in t else t for name, t in tables.items()}


def joined(tables):
    """A row a stay, with its first APACHE result and whether it has each of `DIAGNOSES`."""
    stays, found = tables["patient"], tables["diagnosis"]
    results = tables["apachePatientResult"].drop_duplicates(STAY)
    stays = stays.merge(results, on=STAY, how="left")
    for name, words in DIAGNOSES.items():
        has_it = found["diagnosisstring"].str.contains(words, na=False)
        stays[name] = stays[STAY].isin(found.loc[has_it, STAY]).astype(int)
    return stays.assign(
        died=(stays["hospitaldischargestatus"] == "Expired").astype(int),
        age=pd.to_numeric(stays["age"].astype(str).str.strip("> "), errors="coerce"),
        is_male=(stays["gender"] == "Male").astype(int),
        apachescore=stays["apachescore"].astype(float).where(lambda score: score >= 0),
    )


def shares(tables):
    stays = joined(tables)
    dead = stays[(stays["died"] == 1) & stays["actualhospitalmortality"].notna()]
    admitted = stays[stays["apacheadmissiondx"].str.contains("ketoacidosis", na=False)]
    twice = tables["apachePatientResult"].duplicated([STAY, "apacheversion"])
    return {
        "dead, but ALIVE in the APACHE table": (dead["actualhospitalmortality"] == "ALIVE").mean(),
        "an APACHE version twice": twice.mean(),
        "admitted for ketoacidosis, and has that diagnosis": admitted["ketoacidosis"].mean(),
        "stays with sepsis": stays["sepsis"].mean(),
    }


def compare(real, samples):
    print((100 * pd.DataFrame({"real %": shares(real), "samples %": shares(samples)})).round(1))
    truth, found = (smf.logit(FORMULA, joined(side)).fit(disp=0) for side in (real, samples))
    errors = (found.params - truth.params).abs() / truth.bse
    print(pd.DataFrame({"real": truth.params, "samples": found.params, "error": errors}).round(3))
    print(f"Mean error in standard errors: {errors.drop('Intercept').mean():.2f}")


def main(folder, model_file, overrides, sites, seed):
    real = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    started = time.process_time()
    model = fedgen.fit(list(split(real, sites, seed)), *overrides, seed=seed)
    print(f"CPU s to train: {time.process_time() - started:.0f}")
    model.save(model_file)
    compare(real, model.sample(SAMPLES, seed=seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model_file", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_intermixed_args()))
