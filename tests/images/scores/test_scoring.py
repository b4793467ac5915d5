import json

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torchvision import models

import fedgen
from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.images.scores.judges import training
from fedgen.images.scores.judges.resnet import ResNet
from fedgen.learning.examples import Examples
from fedgen.report.glossary import meanings

pytestmark = pytest.mark.slow

JUDGED = ["classifier_score", "frechet_distance", "precision", "recall"]
QUICK = ["downstream=none", "generator.local_epochs=1", "evaluation.samples=20"]
SCHEMA = ImageSchema(shape=(1, 8, 8), classes=(0, 1), binarize=False)
CPU = torch.device("cpu")


def fill(folder, count):
    rng = np.random.default_rng(count)
    for name, shade in (("dark", 0), ("light", 150)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(shade, shade + 100, (8, 8), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")


def run_on(tmp_path, *overrides):
    data = ["data=image_folder", f"data.path={tmp_path / 'in'}", f"data.root={tmp_path}"]
    return fedgen.run(*data, *QUICK, "evaluation.judge=cnn", *overrides)


def test_rounds_are_scored_and_other_splits_share_the_judge(tmp_path):
    fill(tmp_path / "in" / "train", 30)
    fill(tmp_path / "in" / "test", 10)
    gan = ["generator=cgan", "generator.rounds=2", "evaluation.every=2", "partition.num_clients=2"]
    run = run_on(tmp_path, *gan, f"output_dir={tmp_path / 'a'}")
    first, second = map(json.loads, (run.path / "history.jsonl").read_text().splitlines())
    assert "cas" not in first
    for name in ("cas", "emd", *JUDGED):
        assert second[name] == run.metrics[f"generator.{name}"]
    assert run.metrics["generator.judge_accuracy"] == 1
    samples, both = (
        np.array(Image.open(run.path / f"samples{end}.png")) for end in ("", "-beside-real")
    )
    width = samples.shape[1]
    assert (both[:, :width] == samples).all()
    dark, light = np.split(both[:, -width:], 2, axis=1)
    assert np.median(dark) < 100 < 150 <= np.median(light)
    assert {key for key in run.metrics if not key.startswith("verdict.")} <= meanings().keys()

    vae = ["generator=vae", "generator.rounds=1", "partition=centralized", "seed=1"]
    other = run_on(tmp_path, *vae, f"output_dir={tmp_path / 'b'}")
    assert other.metrics["generator.classifier_score"] is None
    assert other.metrics["generator.frechet_distance"] > 0
    assert len(list((tmp_path / "judges").glob("*.safetensors"))) == 1


def test_sites_score_their_own_holdouts_and_a_judge_says_what_it_lacks(tmp_path):
    fill(tmp_path / "in" / "north", 30)
    fill(tmp_path / "in" / "south", 3)
    overrides = ["partition=files", "generator=diffusion", "generator.rounds=1"]
    metrics = run_on(tmp_path, *overrides, f"output_dir={tmp_path / 'run'}").metrics
    assert 0 < metrics["generator.emd"] < 1
    assert metrics["generator.nearest_holdout"] > 0
    assert "data.test_path" in metrics["generator.classifier_score.reason"]


def test_a_judge_is_trained_again_only_for_other_images_or_a_damaged_file(tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(training, "_fit", lambda *arguments: fits.append(1))

    def fits_after(shade):
        real = Examples.of(torch.full((2, 1, 8, 8), shade, dtype=torch.uint8), torch.arange(2))
        training.trained_judge("cnn", SCHEMA, real, tmp_path, CPU)
        return len(fits)

    assert [fits_after(0), fits_after(0)] == [1, 1]
    next(tmp_path.glob("*.safetensors")).write_bytes(b"damaged")
    assert [fits_after(0), fits_after(1)] == [2, 3]


def test_a_resnet_starts_from_weights_in_the_judges_folder_and_takes_grey(tmp_path):
    public = models.resnet18().state_dict()
    safetensors.torch.save_file(public, tmp_path / "resnet18.a1_in1k.safetensors")
    judge = ResNet(SCHEMA, "resnet18")
    judge.load_public_weights(tmp_path)
    assert judge.body.conv1.weight.equal(public["conv1.weight"])
    assert judge(torch.zeros(1, 1, 8, 8, dtype=torch.uint8)).shape == (1, 2)


@pytest.mark.parametrize(
    ("name", "rounds"),
    [
        ("mnist_cgan", [30, 250, 250]),
        ("mnist_cvae", [50, 95, 135]),
        ("cifar10_acgan", [30, 90, 150]),
        ("cifar10_conv_cvae", [30, 90, 150]),
    ],
)
def test_each_set_up_has_the_studys_budget(name, rounds):
    data = ["data=image_folder"] if "cifar" in name else []
    runs = [
        compose([f"experiment=ojica2024_{name}", f"partition={partition}", *data])
        for partition in ("centralized", "iid", "shard")
    ]
    assert [run.generator.rounds for run in runs] == rounds
    assert [run.partition.num_clients * run.generator.fraction for run in runs] == [1, 10, 10]
    assert {(run.generator.skew_remedy, run.data.holdout) for run in runs} == {("none", 0)}
