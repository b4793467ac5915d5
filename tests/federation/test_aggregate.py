import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedgen.federation import wire
from fedgen.federation.aggregate import BadReply, add_up, check_tensors, weighted_mean

WEIGHTS = st.lists(st.integers(1, 10**6), min_size=1, max_size=12)


@given(weights=WEIGHTS, seed=st.integers(0, 2**32))
def test_the_mean_is_weighted_by_examples(weights, seed):
    values = np.random.default_rng(seed).normal(size=(len(weights), 5)).astype(np.float32)
    mean = weighted_mean([{"w": torch.from_numpy(row)} for row in values], weights)["w"]
    assert mean.dtype == torch.float32
    np.testing.assert_allclose(mean, np.average(values, axis=0, weights=weights), atol=1e-5)


@given(weights=WEIGHTS, count=st.integers(0, 10**9))
def test_integer_buffers_stay_whole(weights, count):
    mean = weighted_mean([{"n": torch.tensor(count)}] * len(weights), weights)["n"]
    assert (mean.dtype, mean.item()) == (torch.int64, count)


def test_a_sum_that_a_client_left_out_counts_as_zero():
    blank = {"a": torch.zeros(2), "b": torch.zeros(1)}
    totals = add_up([{"a": torch.ones(2)}, {}, {"a": torch.ones(2)}], blank)
    assert {name: total.tolist() for name, total in totals.items()} == {"a": [2, 2], "b": [0]}
    assert not blank["a"].any()


@pytest.mark.parametrize(
    ("tensors", "reason"),
    [
        ({"w": torch.tensor([0.0, torch.nan])}, "NaN"),
        ({"w": torch.tensor([torch.inf, -torch.inf])}, "infinite"),
        ({"w": torch.zeros(1)}, "shape"),
        ({"w": torch.zeros(2, dtype=torch.float64)}, "type"),
        ({}, "missing"),
    ],
)
def test_bad_tensors_are_named(tensors, reason):
    with pytest.raises(BadReply, match=reason):
        check_tensors(tensors, {"w": torch.zeros(2)})


def test_a_model_travels_whole_as_one_array():
    state = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).state_dict()
    packed = wire.pack(state)
    assert len(packed) == 1
    torch.testing.assert_close(wire.unpack(packed), dict(state), rtol=0, atol=0)
