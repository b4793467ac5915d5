"""Strategies are pure, so they are tested without a federation."""

import copy

import pytest
import torch

from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.learning.spec import ModelSpec
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.registry import STRATEGIES

STAGE = compose([]).downstream


@pytest.mark.parametrize(
    "name", ["fedavg", "fedprox", "scaffold", "fedavgm", "fedadam", "fedsgd", "soap"]
)
def test_a_step_changes_nothing_that_it_was_given(name):
    schema = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)
    model = ModelSpec.of(STAGE).build(schema)
    strategy, start = STRATEGIES.find(name)(STAGE, model), copy.deepcopy(dict(model.state_dict()))
    mean = {key: weights + 0.01 for key, weights in start.items()}
    total = RoundTotal(1, mean, {key: zero + 1 for key, zero in strategy.zero_extra().items()})
    state = strategy.step(ServerState(start), total)
    assert all((state.weights[key] - start[key]).sum() > 0 for key in start)

    before = copy.deepcopy(vars(state))
    first, second = (vars(strategy.step(state, total)) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(vars(state), before, rtol=0, atol=0)
    torch.testing.assert_close(dict(model.state_dict()), start, rtol=0, atol=0)
