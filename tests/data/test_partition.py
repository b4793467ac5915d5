import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedgen.config.settings import PartitionSettings
from fedgen.registry import PARTITIONERS

BALANCED = np.arange(6000) % 10


def deal(name, codes, clients, alpha, rng):
    settings = PartitionSettings(name=name, num_clients=clients, alpha=alpha)
    return PARTITIONERS.find(name)(settings, len(codes), lambda: codes).deal(rng)


@pytest.mark.parametrize("name", ["iid", "shard", "dirichlet"])
@given(
    codes=st.lists(st.integers(0, 12), min_size=1, max_size=200).map(np.array),
    alpha=st.sampled_from([0.001, 0.1, 100.0]),
    seed=st.integers(0, 2**32),
    data=st.data(),
)
def test_parts_are_seeded_disjoint_complete_and_never_empty(name, codes, alpha, seed, data):
    clients = data.draw(st.integers(1, len(codes)))
    first, second = (
        deal(name, codes, clients, alpha, np.random.default_rng(seed)) for _ in range(2)
    )
    assert len(first) == clients
    assert all(len(part) for part in first)
    assert sorted(np.concatenate(first)) == list(range(len(codes)))
    assert all(map(np.array_equal, first, second))


def test_a_shard_client_has_at_most_two_classes():
    parts = deal("shard", BALANCED, 100, 1, np.random.default_rng(0))
    assert max(len(set(BALANCED[part])) for part in parts) == 2
    assert {len(part) for part in parts} == {60}


def test_dirichlet_ends_with_a_thousand_clients_and_a_tiny_alpha():
    parts = deal("dirichlet", BALANCED, 1000, 0.001, np.random.default_rng(0))
    assert min(map(len, parts)) == 1
    assert sum(map(len, parts)) == len(BALANCED)


@pytest.mark.parametrize("alpha", [0.5, 5.0])
def test_a_clients_share_of_a_class_follows_the_dirichlet_marginal(alpha):
    codes, clients = np.arange(20_000) % 10, 4
    shares = []
    for seed in range(40):
        first = deal("dirichlet", codes, clients, alpha, np.random.default_rng(seed))[0]
        shares.extend(np.bincount(codes[first], minlength=10) / 2000)
    assert stats.kstest(shares, stats.beta(alpha, (clients - 1) * alpha).cdf).pvalue > 0.01
    assert stats.kstest(shares, stats.beta(3 * alpha, 9 * alpha).cdf).pvalue < 0.01
