"""Made-up patients with their stays and doses, as related tables and as one table of visits."""

import numpy as np
import pandas as pd

DRUGS = pd.DataFrame(
    {
        "drug_code": ["A1", "B2", "C3"],
        "label": ["aspirin", "=heparin", "insulin"],
        "price": [2, 9, 5],
    }
)


def hospital(people, seed):
    """The old have more stays, a death is a patient's last, and a dose lies within its stay."""
    rng = np.random.default_rng(seed)
    ids, age = seed * 100_000 + np.arange(people), rng.integers(20, 90, people)
    patients = pd.DataFrame({"patient_id": ids, "age": age, "sex": rng.choice(["F", "M"], people)})
    owner = np.repeat(np.arange(people), 1 + rng.poisson(np.where(age > 55, 3, 0.3)))
    is_last = np.append(np.diff(owner) > 0, True)
    gaps = pd.Series(rng.integers(20, 60, len(owner))).groupby(owner).cumsum()
    admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(900, size=people)[owner] + gaps, "D"
    )
    days = rng.integers(2, 12, len(owner))
    stays = pd.DataFrame(
        {
            "patient_id": ids[owner],
            "stay_id": seed * 100_000 + np.arange(len(owner)),
            "admitted": admitted,
            "discharged": admitted + pd.to_timedelta(days, "D"),
            "weight": (rng.normal(80, 15, people)[owner] + rng.normal(0, 1, len(owner))).round(1),
            "outcome": np.where(is_last & (rng.random(len(owner)) < 0.3), "died", "home"),
        }
    )
    stay = np.repeat(np.arange(len(stays)), rng.poisson(2, len(stays)))
    doses = stays.loc[stay, ["patient_id", "stay_id"]].assign(
        given=admitted[stay] + pd.to_timedelta(rng.integers(days[stay] + 1), "D"),
        drug_code=rng.choice(DRUGS.drug_code, len(stay)),
    )
    shuffled = {"stays": stays, "doses": doses}
    shuffled = {k: v.sample(frac=1, random_state=0, ignore_index=True) for k, v in shuffled.items()}
    return {"patients": patients, **shuffled, "drugs": DRUGS}


def visits(people, seed):
    tables = hospital(people, seed)
    return tables["stays"].drop(columns="stay_id").merge(tables["patients"])


def write_site(folder, tables):
    folder.mkdir(parents=True)
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
