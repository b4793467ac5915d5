"""Columns that agreeing on a schema could damage without a word."""

import numpy as np
import pandas as pd
import pytest
from clinics import agree, round_trip

FRAUD = pd.DataFrame({"fraud": [1] * 4 + [0] * 996})


@pytest.mark.parametrize("capped", [0, 10])
def test_a_target_that_is_mostly_zero_keeps_its_amounts(capped):
    claims = np.r_[np.zeros(930), np.full(capped, 900), np.linspace(10, 800, 70).round(2)]
    frame = pd.DataFrame({"claim": claims})
    assert agree(frame, target="claim").columns == agree(frame).columns


def test_a_column_that_becomes_constant_is_warned_of(caplog):
    agree(FRAUD.assign(year=2024), FRAUD.assign(year=2024))
    assert "'fraud' is constant" in caplog.text and "'year'" not in caplog.text


@pytest.mark.parametrize("target", [None, "fraud"])
def test_declared_bounds_keep_a_flag_that_is_rare_at_every_site(target, caplog):
    schema = agree(*[FRAUD] * 5, columns={"fraud": {"min": 0, "max": 1}}, target=target)
    assert schema.columns[0].counts == (4980, 20, 0) and not caplog.text
    assert round_trip(schema, FRAUD).equals(FRAUD)
    assert schema.labels == ((0, 1) if target else ())


def test_a_column_that_is_empty_everywhere_is_warned_of(caplog):
    north = pd.DataFrame({"region": ["NA"] * 9, "ward": "NA"})
    agree(north, north.assign(ward="3B"))
    assert "'region' has no value at any site" in caplog.text and "'ward'" not in caplog.text


@pytest.mark.parametrize(
    ("north", "south", "warns"),
    [
        ("{} kg", "{} lbs", True),
        ("${}", "¥{}", True),
        ("{}%", "0.{}", True),
        ("${}", "{} USD", False),
        ("{} kg", "{}", False),
    ],
)
def test_units_that_differ_between_sites_are_warned_of(north, south, warns, caplog):
    agree(*(pd.DataFrame({"x": [*map(way.format, range(50, 90))] * 5}) for way in (north, south)))
    assert ("on one scale" in caplog.text) == warns
