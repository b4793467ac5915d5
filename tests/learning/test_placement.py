"""Which device each tensor is on. Fake tensors hold no values, but refuse to mix devices."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.learning.augmentation import augmented
from fedgen.learning.examples import Examples
from fedgen.learning.replay import with_noise, with_replay, with_share
from fedgen.learning.spec import ModelSpec

SCHEMA = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)


@pytest.fixture
def fake():
    return FakeTensorMode(allow_non_fake_inputs=True)


def examples():
    return Examples.of(torch.zeros(8, 1, 8, 8, dtype=torch.uint8), torch.zeros(8, dtype=torch.long))


@pytest.mark.parametrize(
    "choice",
    ["downstream=exquisitenet", "generator=conv_cvae", "generator=acgan", "generator=diffusion"],
)
def test_a_model_makes_its_tensors_on_its_own_device(choice):
    """On plain `meta` tensors, since training on PyTorch's fake ones can corrupt the heap."""
    spec = ModelSpec.of(compose([choice]).stage(choice.partition("=")[0]))
    model = spec.model_copy(update={"class_experts": False}).build(SCHEMA).to("meta").train()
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
