"""Robust strategies and Flower's own, on updates that are made by hand."""

import random
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.coordinator.strategies import strategy_type
from fedgen.learning.strategy import RoundTotal, ServerState, SiteUpdate
from fedgen.protocol.aggregator import weighted_mean
from fedgen.runtimes.local import LocalGrid

FLOWER = "flwr.serverapp.strategy."
MODEL = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
START = ServerState({name: torch.ones_like(value) for name, value in MODEL.state_dict().items()})
PARAMETERS = dict(MODEL.named_parameters())


@pytest.fixture(scope="module", autouse=True)
def _inside_a_run():
    LocalGrid(None, 1)


@cache
def stage_of(*keys):
    return compose([f"strategy.{key}" for key in keys]).downstream


def strategy(name, *options):
    stage = stage_of(f"name={name}", *options)
    return strategy_type(stage)(stage, MODEL)


def total(number=1, sites=10, factors=()):
    generator, updates = torch.Generator().manual_seed(number), []
    for site in range(sites):
        factor = factors[site] if site < len(factors) else 1
        weights = {
            name: (start + factor * torch.rand(start.shape, generator=generator)).to(start.dtype)
            for name, start in START.weights.items()
        }
        if not factors:  # Flower's Krum counts buffers in its distances, and fedgen's does not.
            weights = START.weights | {name: weights[name] for name in PARAMETERS}
        updates.append(SiteUpdate(str(site), weights, 10 + site, 1.0))
    mean = {n: weighted_mean([(u.weights[n], u.rows) for u in updates]) for n in START.weights}
    return RoundTotal(number, mean, updates={"": updates})


def parameters(state):
    return {name: state.weights[name] for name in PARAMETERS}


@pytest.mark.parametrize("name", ["median", "trimmed_mean", "krum"])
@given(factors=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=2))
def test_two_bad_sites_of_ten_cannot_pull_a_weight_past_the_honest_ones(name, factors):
    state = strategy(name).step(START, total(factors=factors))
    # Krum bounds the distance to the honest updates, and not each weight.
    slack = 4 if name == "krum" else 0
    assert all(((w - 1.5).abs() <= 0.5 + slack).all() for w in state.weights.values())
    assert state.weights["1.num_batches_tracked"].dtype == torch.int64


@pytest.mark.parametrize(("sites", "bad"), [(1, 0), (2, 0), (3, 1), (4, 1), (8, 2), (10, 2)])
def test_the_trimmed_mean_cuts_as_many_sites_as_an_attack_of_its_share_has(sites, bad):
    changes = torch.tensor([[1e6]] * bad + [[1.0]] * (sites - bad))
    assert strategy("trimmed_mean").combine(changes, torch.ones(sites)) == 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("median", "FedMedian"),
        ("trimmed_mean", "FedTrimmedAvg beta=0.2"),
        ("krum", "Krum num_malicious_nodes=2"),
        ("fedavg", "fedavg.FedAvg"),
        ("fedavgm", "FedAvgM server_momentum=0.9"),
    ],
)
def test_flowers_strategies_agree_with_the_built_in_ones(ours, theirs):
    states, drawn = [START, START], random.getstate()
    for number in (1, 2, 3):
        # Made anew each round, as after a resume.
        pair = (strategy(ours), strategy(*f"{FLOWER}{theirs}".split()))
        states = [one.step(state, total(number)) for one, state in zip(pair, states, strict=True)]
        torch.testing.assert_close(*map(parameters, states))
    assert random.getstate() == drawn


@pytest.mark.parametrize(
    "name", ["FedAdam", "FedYogi", "FedAdagrad", "QFedAvg", "Bulyan", "MultiKrum", "FedProx"]
)
def test_a_flower_strategy_keeps_types_and_changes_nothing_that_it_was_given(name):
    adapter = strategy(FLOWER + name)
    state = adapter.step(START, total())
    first, second = (adapter.step(state, total(2)) for _ in range(2))
    torch.testing.assert_close(vars(first), vars(second), rtol=0, atol=0)
    assert bool(first.memory) == name.startswith(("FedAda", "FedYogi"))
    assert all(first.weights[key].dtype == start.dtype for key, start in START.weights.items())
    assert all((start == 1).all() for start in START.weights.values())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("os.system", "must be flwr.serverapp.strategy.NAME"),
        (f"{FLOWER}FedXgbBagging", "with one of Bulyan, "),
        (f"{FLOWER}Krum min_available_nodes=99", "fedgen samples the clients itself"),
        (f"{FLOWER}Krum beta=1", "strategy.beta: no such setting"),
        (f"{FLOWER}FedAdam eta=fast", "strategy.eta=fast"),
        (f"{FLOWER}Bulyan num_malicious_nodes=3", "needs more than the 10 updates"),
        ("meadian", "This fedgen has: "),
    ],
)
def test_a_strategy_that_cannot_run_says_why(typed, message):
    with pytest.raises(FedgenError, match=message):
        strategy(*typed.split()).step(START, total())
