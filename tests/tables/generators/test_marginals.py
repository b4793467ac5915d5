import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedgen.compute import seeded
from fedgen.learning.from_sums import Measurement
from fedgen.learning.spec import ModelSpec
from fedgen.tables.columns import CategoryColumn, NumberColumn, PlaceholderColumn
from fedgen.tables.models.noisy_counts import denoised, groups_of
from fedgen.tables.models.pair_counts import pair_question
from fedgen.tables.sample.synthesizer import TableSynthesizer
from fedgen.tables.schema import TableSchema

SPEC = ModelSpec(role="generator", kind="marginals")
AGE = NumberColumn(
    name="age", kind="integer", step=1, lows=range(100), highs=range(100), counts=[1] * 101
)
ILL = CategoryColumn(name="ill", values=("no", "yes"), counts=(1, 1, 0, 0))
DRUG = CategoryColumn(name="drug", values=("a", "b", "c"), counts=(1, 1, 1, 1, 1))
SCHEMA = TableSchema(
    columns=(ILL, AGE, DRUG, PlaceholderColumn(name="id", counts=(1, 0))), target="ill"
)


def examples(rows):
    rng = np.random.default_rng(0)
    ill = rng.random(rows) < 0.3
    codes = [
        ill,
        rng.integers(20, 50, rows) + 25 * ill,
        np.where(ill, rng.choice([2, 4], rows), rng.integers(2, size=rows)),
        0 * ill,
    ]
    return SCHEMA.examples(torch.tensor(np.array(codes).T, dtype=torch.float64))


def fitted(rows, deviation):
    model, measured = SPEC.build(SCHEMA), []
    with seeded(0):
        for step in range(3):
            question = model.ask(measured, deviation)
            exact = model.measure(examples(rows), step, question)["counts"]
            measured.append(
                Measurement(
                    question, {"counts": exact + deviation * torch.randn_like(exact)}, deviation
                )
            )
        model.fit(measured)
    return TableSynthesizer(SPEC, model)


@pytest.fixture(scope="module")
def model():
    return fitted(4000, 3.0)


def test_samples_keep_shapes_and_relations(model):
    rows = model.sample(4000, seed=0)
    assert (rows["ill"] == "yes").mean() == pytest.approx(0.3, abs=0.02)
    assert rows.groupby("ill")["age"].mean().tolist() == pytest.approx([34.5, 59.5], abs=2)
    assert rows["age"].between(20, 74).mean() > 0.99 and rows["drug"].notna().mean() > 0.99


def test_where_and_fill_follow_the_relations(model):
    rows = model.sample(300, where={"age": slice(60, 70)}, seed=0)
    assert rows["age"].between(60, 70).all() and (rows["ill"] == "yes").mean() > 0.9
    filled = model.fill(pd.DataFrame({"ill": ["yes", "no"] * 20, "age": np.nan}), seed=0)
    assert filled["age"][::2].mean() > 53 and filled["age"][1::2].mean() < 41


@pytest.mark.parametrize("rows", [0, 5])
def test_counts_that_are_all_noise_still_give_a_model(rows):
    assert set(fitted(rows, 50.0).sample(100, seed=0)["ill"]) <= {"no", "yes"}


@given(st.lists(st.floats(), min_size=3, max_size=3), st.integers(0, 1))
def test_one_row_moves_the_counts_by_at_most_one_whatever_is_asked(portions, step):
    model = SPEC.build(SCHEMA)
    groups = [torch.arange(size) % 3 for size in model.sizes]
    question = pair_question(groups, [(0, 1), (0, 1), (3, 3)], portions)
    some = examples(9)
    with_row, without = (
        model.measure(measured, step, question)["counts"]
        for measured in (some, some.subset(torch.arange(8)))
    )
    assert (with_row - without).norm() <= 1 + 1e-9


def test_noise_does_not_fill_the_empty_part_of_a_declared_range():
    rng, real = np.random.default_rng(0), np.r_[np.full(10, 100.0), np.zeros(91)]
    shares = [denoised(AGE, real + rng.normal(0, 15, 101), 15, 1000) for _ in range(20)]
    assert np.mean(shares, 0)[10:].sum() < 0.05


@given(st.lists(st.integers(0, 10_000), min_size=101, max_size=101), st.floats(0.01, 1e4))
def test_groups_are_consecutive_and_no_more_than_allowed(counts, deviation):
    groups = groups_of(AGE, np.array(counts, float), deviation, 16)
    assert groups[0] == 0 and groups.max() < 16 and set(np.diff(groups)) <= {0, 1}
