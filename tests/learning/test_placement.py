"""Which device each tensor is on. Fake tensors hold no values, but refuse to mix devices.

They lie on `meta`, since PyTorch's backward pass on fake `cuda` tensors asks for a real GPU.
"""

import copy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.learning.augmentation import augmented
from fedgen.learning.examples import Examples
from fedgen.learning.replay import with_noise, with_replay, with_share
from fedgen.learning.spec import ModelSpec
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.learning.training import Plan, train
from fedgen.registry import STRATEGIES
from fedgen.site.queries.train import Train, Update
from fedgen.tensors import on_device

SCHEMA = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)


@pytest.fixture
def fake(monkeypatch):
    # The losses of a round are read at its end, and have no value here.
    monkeypatch.setattr("torch._subclasses.FakeTensor.tolist", lambda self: [0.0] * len(self))
    return FakeTensorMode(allow_non_fake_inputs=True)


def examples():
    return Examples.of(torch.zeros(8, 1, 8, 8, dtype=torch.uint8), torch.zeros(8, dtype=torch.long))


@pytest.mark.parametrize("name", ["fedprox", "scaffold", "soap", "moon", "fednova", "feddyn"])
def test_a_rule_works_on_the_device_and_its_strategy_on_the_cpu(fake, name):
    stage = compose(["generator=none", f"strategy.name={name}"]).downstream
    spec, kind = ModelSpec.of(stage), STRATEGIES.find(name)

    def new_model():
        with torch.device("meta"):
            model = spec.build(SCHEMA)
        # A shuffle would need values.
        model.batches = lambda examples, size: examples.in_order(model.device, size)
        return model

    with fake:
        strategy = kind(stage, model := new_model())
        zero = Update.zero(model, strategy)
        assert all(parameter.is_cpu for parameter in strategy.model.parameters())
        assert all(tensor.is_cpu for tensor in zero.tensors().values())
        state, memory = ServerState(on_device(model.state_dict(), "cpu")), {}
        for number in (1, 2):
            shared = strategy.shared(state)
            query = Train(spec=spec, model={}, stage="downstream", round=number, shared=shared)
            rule = query._started_rule(stage, model := new_model(), memory)
            plan = rule.plan(Plan(1, 8, (0.1, 0.1), "sgd"))
            train(model, examples(), plan, correct=rule.correct, change_loss=rule.loss)
            extra, sent = rule.finish(), rule.send(model.state_dict())
            total = RoundTotal(number, on_device(sent, "cpu"), on_device(extra, "cpu"))
            state, memory = strategy.step(state, total), on_device(rule.memory, "cpu")
        assert all(tensor.is_cpu for tensor in (state.weights | state.memory).values())


@pytest.mark.parametrize(
    "choice",
    ["downstream=exquisitenet", "generator=conv_cvae", "generator=acgan", "generator=diffusion"],
)
def test_a_model_makes_its_tensors_on_its_own_device(fake, choice):
    spec = ModelSpec.of(compose([choice]).stage(choice.partition("=")[0]))
    built = spec.model_copy(update={"class_experts": False}).build(SCHEMA)
    with fake:
        moved = {id(buffer): buffer.to("meta") for buffer in built.buffers()}
        moved |= {id(p): torch.nn.Parameter(p.detach().to("meta")) for p in built.parameters()}
        model = copy.deepcopy(built, moved).train()
        batch = examples().batch(torch.arange(4), model.device)
        for objective in model.objectives():
            assert objective.loss(batch).device.type == "meta"


def test_a_batch_reaches_a_gpu_without_a_wait(monkeypatch):
    copies = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: copies.append("pinned") or self)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, **how: copies.append(how) or self)
    examples().batch(torch.arange(4), torch.device("cuda"))
    assert copies == ["pinned", {"non_blocking": True}] * 2


def test_a_batch_stays_on_the_device_while_it_is_prepared(fake, monkeypatch):
    # The count of synthetic examples is drawn on the CPU.
    monkeypatch.setattr("torch._subclasses.FakeTensor.__float__", lambda self: 0.5, raising=False)
    with fake:
        pool = examples()
        batch = augmented(pool.batch(torch.arange(4), torch.device("meta")), ["crop", "flip"])
        for mixed in (with_replay(batch, pool, 2), with_share(batch, pool, 0.5)):
            assert {part.device.type for part in with_noise(mixed, 0.1)} == {"meta"}
