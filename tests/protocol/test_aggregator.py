import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedgen.protocol.aggregator import Aggregator, add_up, check_tensors, weighted_mean
from fedgen.protocol.messages import BadReply, Client
from fedgen.site.queries.train import Update
from fedgen.tensors import count_tensors

WEIGHTS = st.lists(st.integers(1, 10**6), min_size=1, max_size=12)


@given(weights=WEIGHTS, seed=st.integers(0, 2**32))
def test_each_part_is_averaged_over_the_sites_that_trained_it(weights, seed):
    values = np.random.default_rng(seed).normal(size=(len(weights), 5)).astype(np.float32)
    replies = {
        Client(n, str(n), n): Update(
            rows=count_tensors({f"{n % 2}.": weight}), model={f"{n % 2}.w": torch.from_numpy(row)}
        )
        for n, (weight, row) in enumerate(zip(weights, values, strict=True))
    }
    zero = Update(
        rows=count_tensors({"0.": 0, "1.": 0}), model={f"{n}.w": torch.zeros(5) for n in (0, 1)}
    )
    total = Aggregator().total(lambda queries, check: (replies, {}), {}, zero).sum
    assert total.all_rows == sum(weights)
    assert len(total.trained_weights()) == min(2, len(weights))
    for part, mean in enumerate(total.trained_weights().values()):
        expected = np.average(values[part::2], axis=0, weights=weights[part::2])
        assert mean.dtype == torch.float32
        np.testing.assert_allclose(mean, expected, atol=1e-5)


@given(weights=WEIGHTS, count=st.integers(0, 10**9))
def test_integer_buffers_stay_whole(weights, count):
    mean = weighted_mean([(torch.tensor(count), weight) for weight in weights])
    assert (mean.dtype, mean.item()) == (torch.int64, count)


def test_a_sum_that_a_client_left_out_counts_as_zero():
    zeros = {"a": torch.zeros(2), "b": torch.zeros(1)}
    totals = add_up([{"a": torch.ones(2)}, {}, {"a": torch.ones(2)}], zeros)
    assert {name: total.tolist() for name, total in totals.items()} == {"a": [2, 2], "b": [0]}
    assert not zeros["a"].any()


@pytest.mark.parametrize(
    ("tensors", "reason"),
    [
        ({"w": torch.tensor([0.0, torch.nan])}, "NaN"),
        ({"w": torch.tensor([torch.inf, -torch.inf])}, "infinite"),
        ({"w": torch.zeros(1)}, "shape"),
        ({"w": torch.zeros(2, dtype=torch.float64)}, "type"),
        ({"v": torch.zeros(2)}, "unknown"),
    ],
)
def test_bad_tensors_are_named(tensors, reason):
    with pytest.raises(BadReply, match=reason):
        check_tensors(tensors, {"w": torch.zeros(2)})
