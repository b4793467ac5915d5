"""The literature's optimisers, schedules, networks and kinds of skew."""

import copy

import numpy as np
import pytest
import torch

import fedgen
from fedgen import FedgenError
from fedgen.config.compose import compose
from fedgen.coordinator.preflight import preflight
from fedgen.data.split import SimulatedSplit
from fedgen.images.schema import ImageSchema
from fedgen.learning.examples import Examples
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.runs.model_file import load_model

SCHEMA = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)
ONE = Examples.of(torch.arange(64, dtype=torch.uint8).view(1, 1, 8, 8), torch.tensor([1]))


def stage(*keys):
    return compose(["strategy.name=fedavg", *(f"downstream{key}" for key in keys)]).downstream


def test_sgd_with_momentum_and_decay_is_torchs_also_across_rounds():
    settings = stage(".optimizer=sgd", ".momentum=0.9", ".weight_decay=0.01")
    theirs = copy.deepcopy(ours := ModelSpec.of(settings).build(SCHEMA))
    plan = Plan.of(settings, 2, (0.01, 0.01))
    train(ours, ONE, plan, optimizer_state=train(ours, ONE, plan).optimizer_state)
    optimizer = torch.optim.SGD(theirs.parameters(), 0.01, momentum=0.9, weight_decay=0.01)
    for _ in range(4):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(theirs(ONE.features), ONE.labels).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.slow
def test_pretraining_may_have_its_own_optimiser(quick_run, tmp_path):
    job = [f"generator.load={quick_run.path}", "evaluation.generator=false"]
    job += ["downstream.rounds=0", "downstream.synthetic_size=200"]

    def pretrained(*keys):
        folder = tmp_path / "-".join(keys)
        fedgen.run(*job, *(f"downstream.{key}" for key in keys), f"output_dir={folder}")
        return load_model(folder, "downstream")[1].head.weight

    adam = pretrained("optimizer=adam")
    assert torch.equal(pretrained("optimizer=sgd", "pretrain_optimizer=adam"), adam)
    assert not torch.equal(pretrained("optimizer=sgd"), adam)


def test_the_cosine_schedule_falls_from_the_rate_to_nothing():
    settings = stage(".schedule=cosine", ".rounds=3", ".learning_rate=1")
    rates = np.array([settings.learning_rates(number) for number in (1, 2, 3)])
    assert rates == pytest.approx(np.array([(1, 0.75), (0.75, 0.25), (0.25, 0)]))


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_resnet18_trains_even_on_one_small_image(norm):
    model = ModelSpec.of(stage("=resnet18", f".model.norm={norm}")).build(SCHEMA)
    assert sum(p.numel() for p in model.parameters()) == 11_168_706
    assert bool(list(model.buffers())) == (norm == "batch")
    assert np.isfinite(train(model, ONE, Plan(1, 1, (0.01, 0.01), "sgd")).losses["loss"])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("device=cuda:99", "device=cuda:99, but PyTorch finds"),
        ("device=gpu", "use cpu, cuda, cuda:NUMBER or mps"),
        ("device=mps data=adult", "no float64"),
        ("partition=features data=adult", "partition.by=COLUMN"),
    ],
)
def test_what_cannot_work_is_refused(typed, message):
    with pytest.raises(FedgenError, match=message):
        preflight(compose(typed.split()))


def test_quantity_skews_sizes_and_not_classes():
    split = SimulatedSplit(compose(["partition=quantity"]))
    assert sorted(np.concatenate(split.train_indices)) == list(range(1437))
    sizes = list(map(len, split.train_indices))
    assert max(sizes) > 5 * min(sizes)
    assert split.site(int(np.argmax(sizes))).train.labels.bincount().min() > max(sizes) / 20


def test_features_alter_each_clients_images_the_same_way_in_every_subset():
    def pixels(client, *keys):
        split = SimulatedSplit(compose(["partition.num_clients=2", *keys]))
        client_pixels = split.site(client).train.fitted(SCHEMA.shape, False)[0]
        assert torch.equal(
            client_pixels, split.rows.fitted(SCHEMA.shape, False)[0][split.train_indices[client]]
        )
        return client_pixels.float()

    first, last = (pixels(client, "partition=iid") for client in (0, 1))
    assert torch.equal(pixels(0, "partition=features", "partition.noise=0.1"), first)
    assert torch.equal(pixels(1, "partition=features"), last.rot90(1, (2, 3)))
    noise = pixels(1, "partition=features", "partition.rotation=0", "partition.noise=0.05") - last
    assert noise[(last > 50) & (last < 200)].std() == pytest.approx(0.05 * 255, rel=0.05)
