"""Which device each tensor is on. `meta`, whose tensors hold no values, stands in for a GPU.

PyTorch's `FakeTensorMode` is not safe here. A deep copy of one of its tensors, as MOON makes,
copies the mode's raw pointers to storages too, and each copy then frees them again.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.learning.augmentation import augmented
from fedgen.learning.examples import Examples
from fedgen.learning.replay import with_noise, with_replay, with_share
from fedgen.learning.spec import ModelSpec
from fedgen.learning.strategy import RoundTotal, ServerState
from fedgen.protocol.messages import Envelope
from fedgen.registry import STRATEGIES
from fedgen.site.policy import ReleasePolicy
from fedgen.site.queries.train import Train, Update
from fedgen.site.site import Site
from fedgen.site.store import SiteStore

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
SCHEMA = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)
DEVICE = torch.device("meta")
aten = torch.ops.aten


class AsOnAGpu(TorchDispatchMode):
    """Refuses to mix devices, which `meta` alone often lets pass. A copy to the CPU holds ones."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        is_copy = operation is aten._to_copy.default
        if is_copy and args[0].is_meta and kwargs.get("device", DEVICE) != DEVICE:
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        # A GPU takes single numbers and indices from the CPU.
        devices = {tensor.device for tensor in tensors if tensor.is_meta or tensor.dim()}
        is_indexed = operation is aten.index.Tensor and args[0].is_meta
        # The gradient of an index puts values back by the same indices.
        is_indexed |= operation is aten.index_put.default and args[0].is_meta and args[2].is_meta
        if len(devices) > 1 and not is_indexed and operation is not aten.copy_.default:
            raise RuntimeError(f"{operation} mixes devices")
        return operation(*args, **kwargs)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(Site, "device", DEVICE)
    with AsOnAGpu():
        yield


def examples():
    return Examples.of(torch.zeros(8, 1, 8, 8, dtype=torch.uint8), torch.zeros(8, dtype=torch.long))


def built(choice):
    spec = ModelSpec.of(compose([choice]).stage(choice.partition("=")[0]))
    return spec.model_copy(update={"class_experts": False}).build(SCHEMA).to(DEVICE)


def on_cpu(*sets):
    return all(tensor.is_cpu for tensors in sets for tensor in tensors.values())


def test_the_stand_in_refuses_what_a_gpu_refuses(gpu):
    there = torch.zeros(3, device=DEVICE)
    there += torch.ones(()) + torch.ones(3).to(DEVICE)
    for mixed in (lambda: there.add_(torch.ones(3)), lambda: torch.ones(3)[there.long()]):
        with pytest.raises(RuntimeError, match="mixes devices"):
            mixed()


@pytest.mark.parametrize("name", sorted([*STRATEGIES.built_in, *STRATEGIES.installed]))
def test_a_rule_works_on_the_device_and_its_strategy_on_the_cpu(gpu, tmp_path, name):
    """The second round reads what the site and the strategy kept from the first."""
    settings = compose([f"downstream.strategy.name={name}", "downstream.synthetic=pretrain"])
    envelope = Envelope(run="a", settings=settings, agreed_schema=SCHEMA.model_dump(mode="json"))
    store, cache = SiteStore(tmp_path), {"train": examples()}
    site = Site(0, "north", envelope, ReleasePolicy(settings), store, None, cache)
    spec = ModelSpec.of(settings.downstream)
    model = spec.build(SCHEMA).to(DEVICE)
    strategy = STRATEGIES.find(name)(settings.downstream, model)
    strategy.generator = built("generator=cgan")
    assert on_cpu(strategy.model.state_dict(), Update.zero(model, strategy).tensors())

    state = ServerState(spec.build(SCHEMA).state_dict())
    for number in (1, 2):
        given = {"spec": spec, "model": state.weights, "shared": strategy.shared(state)}
        update = Train(stage="downstream", round=number, accepted=number - 1, **given).answer(site)
        assert on_cpu(update.tensors())
        updates = {part: [one] * 3 for part, one in update.by_part(site.name).items()}
        state = strategy.step(state, RoundTotal(number, update.model, update.extra, updates))
        assert on_cpu(state.weights, state.memory)


@pytest.mark.parametrize(
    "choice",
    ["downstream=exquisitenet", "generator=conv_cvae", "generator=acgan", "generator=diffusion"],
)
def test_a_model_makes_its_tensors_on_its_own_device(gpu, choice):
    model = built(choice).train()
    batch = examples().batch(torch.arange(4), model.device)
    for objective in model.objectives():
        loss = objective.loss(batch).mean()
        gradients = torch.autograd.grad(loss, objective.parameters, materialize_grads=True)
        assert loss.is_meta and all(gradient.is_meta for gradient in gradients)


def test_a_batch_reaches_a_gpu_without_a_wait(monkeypatch):
    copies = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: copies.append("pinned") or self)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, **how: copies.append(how) or self)
    examples().batch(torch.arange(4), torch.device("cuda"))
    assert copies == ["pinned", {"non_blocking": True}] * 2


def test_a_batch_stays_on_the_device_while_it_is_prepared(gpu):
    pool = examples()
    batch = augmented(pool.batch(torch.arange(4), DEVICE), ["crop", "flip"])
    for mixed in (with_replay(batch, pool, 2), with_share(batch, pool, 0.5)):
        assert all(part.is_meta for part in with_noise(mixed, 0.1))
