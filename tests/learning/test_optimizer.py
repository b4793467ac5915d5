import pytest
import torch
from torch import nn

from fedgen.learning.model import Objective
from fedgen.learning.training import Plan, make_optimizer

TORCH = {
    "adam": lambda weights: torch.optim.Adam(weights, 0.05, (0.5, 0.9), 1e-8, 0.25, fused=True),
    "sgd": lambda weights: torch.optim.SGD(weights, 0.05, momentum=0.9, weight_decay=0.25),
}


@pytest.mark.parametrize("name", TORCH)
def test_steps_are_those_of_torch_even_if_the_moments_are_stored_between_them(name):
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(3, 4)), nn.Parameter(torch.randn(5))]
    theirs = [nn.Parameter(weight.detach().clone()) for weight in ours]
    objective = Objective("loss", ours, None, (0.5, 0.9), weight_decay=0.125, rate_scale=0.5)
    plan = Plan(1, 1, (0.1, 0.1), name, momentum=0.9, weight_decay=0.125)
    reference, stored = TORCH[name](theirs), {}
    for used in (1, 2, 1, 2):  # At times the second weight has no gradient.
        for weights in (ours, theirs):
            sum(weight.sin().sum() for weight in weights[:used]).backward()
        optimizer = make_optimizer(objective, plan, stored)
        optimizer.step(0.1)
        stored = optimizer.tensors()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    moments = reference.state_dict()["state"]
    assert set(stored) == {f"loss.{index}.{key}" for index in moments for key in moments[index]}
