"""Planned visits keep to their plan, and visits on distinct days stay so."""

import numpy as np
import pandas as pd
import pytest

import fedgen

PLAN = np.array([0, 14, 42, 84, 168])
DELAYS = np.random.default_rng(0).integers(-3, 4, (300, len(PLAN))) * (PLAN > 0)
QUICK = ["generator.rounds=2", "evaluation.generator=false"]


def visits(days):
    """`days` has a row a person."""
    starts = np.random.default_rng(1).integers(700, size=(len(days), 1))
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta((starts + days).ravel(), "D")
    return pd.DataFrame({"who": np.arange(len(days)).repeat(days.shape[1]), "seen": dates})


def test_a_late_visit_does_not_delay_the_next():
    model = fedgen.fit([visits(PLAN + DELAYS)], "data.person=who", "generator.rounds=40")
    rows = model.sample(300, seed=0)
    days = (rows.seen - rows.groupby("who").seen.transform("min")).dt.days
    assert (abs(days - PLAN[rows.groupby("who").cumcount()]) <= 3).mean() > 0.9


def test_delays_that_add_up_are_no_schedule():
    model = fedgen.fit([visits(PLAN + DELAYS.cumsum(axis=1))], "data.person=who", *QUICK)
    assert model.module.schema.layout.schedules == ()


def test_no_two_rounds_of_a_stay_fall_on_one_day():
    rng = np.random.default_rng(0)
    rounds = visits(np.sort([rng.choice(9, 4, replace=False) for _ in range(120)]))
    days = rounds.groupby("who").seen
    stays = pd.DataFrame(
        {
            "admitted": days.min() - pd.to_timedelta(rng.integers(2, size=120), "D"),
            "left": days.max() + pd.to_timedelta(rng.integers(2, size=120), "D"),
        }
    )
    model = fedgen.fit([{"stays": stays.reset_index(), "rounds": rounds}], *QUICK)
    samples = model.sample(200, seed=0)["rounds"]
    assert len(samples) > 400 and not samples.duplicated().any()


@pytest.mark.parametrize(
    ("pattern", "coded"), [([0, 0, 0, 1, 1], ()), ([0, 1, 0, 1, 0], ("rows",))]
)
def test_only_codes_that_people_go_back_to_get_a_memory(pattern, coded):
    wards = np.random.default_rng(0).integers(20, size=(300, 2))[:, pattern].ravel()
    real = visits(PLAN + DELAYS).assign(ward=[f"ward {number}" for number in wards])
    assert fedgen.fit([real], "data.person=who", *QUICK).module.schema.coded == coded
