"""Made-up patients whose tables depend on one another in every way that a row's context covers."""

import numpy as np
import pandas as pd

DRUGS = [f"drug {number:02}" for number in range(24)]
CONCEPTS = pd.DataFrame(
    {
        "concept_id": range(9000, 9008),
        "concept_name": [f"concept {number}" for number in range(8)],
        "valid_from": "1970-01-01",
    }
)


def histories(people, seed):
    """Each takes two drugs of their own. The dead die after their last visit, and bills add up."""
    rng = np.random.default_rng(seed)
    ids, is_dead = seed * 100_000 + np.arange(people), rng.random(people) < 0.3
    owner = np.arange(people).repeat(rng.integers(2, 7, people))
    days = (
        rng.integers(900, size=people)[owner]
        + pd.Series(rng.integers(5, 90, len(owner))).groupby(owner).cumsum()
    )
    visits = pd.DataFrame(
        {
            "visit_id": seed * 100_000 + np.arange(len(owner)),
            "patient_id": ids[owner],
            "seen": pd.Timestamp("2018-01-01") + pd.to_timedelta(days, "D"),
            "cost": rng.lognormal(4, 0.5, len(owner)).round(2),
        }
    )
    for role in ("type", "source", "target"):
        visits[f"{role}_concept_id"] = rng.choice(CONCEPTS.concept_id[:6], len(owner))
    visit = np.arange(len(visits)).repeat(rng.integers(1, 4, len(visits)))
    taken = rng.integers(len(DRUGS), size=(people, 2))[
        owner[visit], rng.integers(2, size=len(visit))
    ]
    doses = pd.DataFrame(
        {
            "visit_id": visits.visit_id.to_numpy()[visit],
            "drug": np.array(DRUGS)[taken],
            "milligrams": 10 * (1 + taken) + rng.integers(5, size=len(visit)),
        }
    )
    last = visits.groupby("patient_id").seen.max()[is_dead]
    died = last + pd.to_timedelta(rng.integers(400, size=len(last)), "D")
    patients = pd.DataFrame(
        {
            "patient_id": ids,
            "status": np.where(is_dead, "dead", "alive"),
            "billed": visits.groupby("patient_id").cost.sum().round(2).to_numpy(),
        }
    )
    scores = pd.DataFrame(
        {
            "patient_id": ids,
            "mortality": np.where(is_dead, "EXPIRED", "ALIVE"),
            "risk": rng.random(people).round(2),
        }
    )
    # The vocabulary lacks this code.
    deaths = died.rename("died").reset_index().assign(type_concept_id=9999)
    tables = {"patients": patients, "visits": visits, "doses": doses, "deaths": deaths}
    return tables | {"scores": scores, "concept": CONCEPTS}
