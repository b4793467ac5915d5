import numpy as np
import pandas as pd
import pytest
import torch
from clinics import agree, round_trip
from hypothesis import given
from hypothesis import strategies as st

from fedgen.tables.kinds import NUMBER
from fedgen.tables.survey.bounds import bounds_of
from fedgen.tables.survey.sketch import sketch_of


@st.composite
def numbers(draw):
    """Skewed, offset, rounded or not, and perhaps with a spike."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows, scale = draw(st.integers(12, 400)), draw(st.sampled_from([1e-7, 1, -30, 1e6]))
    values = draw(st.sampled_from([0, -5, 1.7e9])) + scale * rng.lognormal(0, 1, rows)
    decimals = draw(st.sampled_from([0, 2, None]))
    values = values if decimals is None else values.round(decimals)
    return np.where(rng.random(rows) < draw(st.sampled_from([0, 0.5])), 0, values)


AS_NUMBER = {"x": {"kind": "number"}}


@given(numbers())
def test_whatever_a_model_draws_lies_in_the_real_range(values):
    schema = agree(pd.DataFrame({"x": values, "y": "a"}), columns=AS_NUMBER)
    column = schema.columns[0]
    if column.kind == "empty":
        return
    encoded = np.add.outer(np.arange(column.missing), [0, 0.3, 1 - 1e-9]).ravel()
    decoded = column.numbers(encoded)
    assert values.min() <= decoded.min() and decoded.max() <= values.max()
    assert (column.positions(decoded).astype(int) == encoded.astype(int)).all()
    assert sum(column.counts) == pytest.approx(len(values), abs=3 * len(values) ** 0.5)


@given(numbers())
def test_with_a_min_count_of_one_numbers_come_back(values):
    frame = pd.DataFrame({"x": values})
    back = round_trip(agree(frame, columns=AS_NUMBER, min_count=1), frame)["x"]
    assert np.isclose(back, values, rtol=1e-9, atol=0).mean() >= 0.9


@given(numbers(), st.integers(2, 8))
def test_every_bound_and_group_stands_for_min_count_rows(values, min_count):
    values = np.sort(values)
    if (bounds := bounds_of(values, 0.0, min_count)) is None:
        assert len(values) < 4 * min_count
        return
    assert (values <= bounds[0]).sum() >= min_count <= (values >= bounds[1]).sum()
    sketch = sketch_of(values.clip(*bounds), bounds, 0.0, min_count)
    assert min(sketch.counts) >= min_count and sum(sketch.counts) == len(values)


def test_a_step_is_the_coarsest_grid_of_the_numbers():
    assert NUMBER.step_of(np.array([0.455, 0.35, 0.53]), 0) == 0.005
    assert NUMBER.step_of(np.array([np.pi]), 0) == 0


def test_a_few_values_have_nothing_between_them():
    frame = pd.DataFrame({"dose": [0, 10, 25, 500] * 10})
    column = agree(frame).columns[0]
    assert column.lows == column.highs == (0, 10, 25, 500)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([1, 200], dtype="uint8"),
        pd.Series([1, None], dtype="Int32"),
        pd.Series([1.0, None]),
        pd.Series([0.1, 2.7], dtype="float32"),
        pd.Series([True, False]),
        pd.Series([True, None], dtype="boolean"),
        pd.Series([True, None], dtype=object),
        pd.Series(["a", None], dtype="string"),
        pd.Series(["a", "b"], dtype="category"),
        pd.Series(["00501", "NA"]),
        pd.Series([np.nan, np.nan]),
        pd.Series(pd.to_datetime(["1960-02-03", None])),
        pd.Series(pd.to_datetime(["2024-02-03 04:05:06.789", "2024-02-03 04:05:07.000"])),
        pd.Series(pd.to_datetime(["2024-02-03 04:05", "2024-07-03 04:05"]).tz_localize("CET")),
        pd.Series(["2024-02-03", "9999-12-31"], dtype="datetime64[us]"),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_a_column_comes_back_with_its_dtype(cells):
    frame = pd.DataFrame({"x": pd.concat([cells] * 6, ignore_index=True), "y": "a"})
    pd.testing.assert_frame_equal(round_trip(agree(frame), frame), frame)


def test_one_site_with_gaps_makes_a_column_nullable():
    north = pd.DataFrame({"x": [1, 2] * 20, "y": "a"})
    south = pd.DataFrame({"x": [1, None] * 6, "y": "a"})
    schema = agree(north, south)
    assert schema.decode(torch.zeros(1, 2, dtype=torch.float64))["x"].dtype == "Int64"
    assert round_trip(schema, south)["x"].isna().sum() == 6
