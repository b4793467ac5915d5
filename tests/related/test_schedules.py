"""Planned visits keep to their plan, and visits on distinct days stay so."""

import numpy as np
import pandas as pd
import pytest

import fedgen

PLAN = np.array([0, 14, 42, 84, 168])
QUICK = ["generator.rounds=2", "evaluation.generator=false"]


def visits(days):
    """`days` has a row a person."""
    starts = np.random.default_rng(1).integers(700, size=(len(days), 1))
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta((starts + days).ravel(), "D")
    return pd.DataFrame({"who": np.arange(len(days)).repeat(days.shape[1]), "seen": dates})


def days_since_first(rows):
    return (rows.seen - rows.groupby("who").seen.transform("min")).dt.days


@pytest.mark.parametrize("is_planned", [True, False])
def test_a_delay_is_made_up_only_where_real_ones_are(is_planned):
    delays = np.random.default_rng(0).integers(-3, 4, (300, len(PLAN))) * (PLAN > 0)
    real = visits(PLAN + (delays if is_planned else delays.cumsum(axis=1)))
    model = fedgen.fit([real], "data.person=who", *QUICK)
    assert bool(model.module.schema.layout.schedules) == is_planned
    if is_planned:
        assert days_since_first(model.sample(300, seed=0)).max() <= PLAN[-1] + 3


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
