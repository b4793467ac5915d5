import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from real_sites import RealSites

import fedgen
from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.coordinator.pipeline import run_pipeline
from fedgen.data.source import source_of
from fedgen.errors import FedgenError
from fedgen.images.backbone.backbone import Backbone
from fedgen.images.backbone.network import Network
from fedgen.images.partitioners.features import AlteredImages
from fedgen.runs.folder import RunFolder

pytestmark = pytest.mark.slow
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def save_timm(folder, seed):
    import timm

    with seeded(seed):
        model = timm.create_model("test_resnet")
    folder.mkdir()
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "num_classes": 1000}
    config["pretrained_cfg"] = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.5] * 3}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def picture(colour, seed):
    noise = np.random.default_rng(seed).integers(-40, 40, (12, 10, 3))
    return (COLOURS[colour] + noise).astype(np.uint8)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save_timm(tmp_path_factory.mktemp("backbone") / "tiny", 0)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Three sites of 50 images, with one class each."""
    root = tmp_path_factory.mktemp("sites")
    for colour in COLOURS:
        (folder := root / f"site-{colour}" / colour).mkdir(parents=True)
        for number in range(50):
            Image.fromarray(picture(colour, number)).save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def job(backbone, sites):
    return ["data=image_folder", f"data.path={sites}", f"data.backbone={backbone}"]


@pytest.fixture(scope="module")
def run(job, tmp_path_factory):
    return fedgen.run(*job, "partition=files", f"output_dir={tmp_path_factory.mktemp('run')}")


def test_sites_with_one_class_each_get_a_classifier_of_raw_images_in_seven_exchanges(run):
    assert run.metrics["run.aggregation"] == "secure" and run.metrics["run.exchanges"] == 7
    assert run.metrics["downstream.accuracy"] == run.metrics["generator.cas"] == 1
    images = [Image.fromarray(picture(colour, 99)).resize((40, 30)) for colour in COLOURS]
    assert list(fedgen.load(run.path / "downstream.safetensors").predict(images)) == [*COLOURS]


def test_sample_says_that_it_gives_features(run, cli, tmp_path):
    code, printed = cli("sample", run.path, "-n", 4, "-o", tmp_path / "grid.png")
    assert code and "gives features" in printed
    code, printed = cli("sample", run.path, "-n", 4, "-o", tmp_path / "f.npz", "--where=label=red")
    with np.load(tmp_path / "f.npz") as stored:
        assert not code and "no images" in printed and set(stored["labels"]) == {"red"}
        assert np.linalg.norm(stored["features"], axis=1) == pytest.approx(1)


def test_predict_takes_a_moved_backbone_and_no_other(run, backbone, tmp_path, monkeypatch):
    classifier = fedgen.load(run.path / "downstream.safetensors")
    monkeypatch.setenv("FEDGEN_BACKBONE", str(shutil.copytree(backbone, tmp_path / "moved")))
    assert list(classifier.predict([picture("red", 99)])) == ["red"]
    monkeypatch.setenv("FEDGEN_BACKBONE", str(save_timm(tmp_path / "other", 1)))
    with pytest.raises(FedgenError, match="not the one that this model needs"):
        classifier.predict([picture("red", 99)])


def test_private_sums_of_features_take_five_exchanges(job, tmp_path):
    private = ["partition=files", "privacy=dp", "privacy.epsilon=300", "data.image_size=32"]
    result = fedgen.run(*job, *private, "evaluation.generator=false", f"output_dir={tmp_path}")
    assert result.metrics["run.exchanges"] == 5
    images = [picture(colour, 99) for colour in COLOURS]
    assert list(fedgen.load(tmp_path / "downstream.safetensors").predict(images)) == [*COLOURS]


def test_only_new_or_changed_images_go_through_the_network(backbone, sites, tmp_path, monkeypatch):
    folder = shutil.copytree(sites / "site-red", tmp_path / "own")
    settings = compose(["data=image_folder", f"data.path={folder}", f"data.backbone={backbone}"])
    chosen, batches, features = Backbone.choose(str(backbone), 12, None), [], Network.features

    def counted(network, images, *options):
        batches.append(len(images))
        return features(network, images, *options)

    monkeypatch.setattr(Network, "features", counted)
    first = chosen.of_rows(source_of(settings.data).load_train(), settings)
    Image.fromarray(picture("blue", 0)).save(folder / "red" / "0.png")
    second = chosen.of_rows(source_of(settings.data).load_train(), settings)
    assert batches == [32, 18, 1]
    assert first[1:].equal(second[1:]) and not first[0].equal(second[0])


def test_arrays_get_the_features_that_predict_gives_them(backbone):
    settings = compose(["data=digits", f"data.backbone={backbone}"])
    digits = source_of(settings.data).load_test().take(np.arange(5))
    chosen = Backbone.choose(str(backbone), 8, None)
    predicted = chosen.of_pictures(Image.fromarray(image[0].numpy()) for image in digits.pixels)
    assert torch.allclose(chosen.of_rows(digits, settings), predicted, atol=1e-5)


def test_an_altered_image_does_not_get_the_cached_features_of_its_original(backbone):
    settings = compose(["data=digits", f"data.backbone={backbone}"])
    digit = source_of(settings.data).load_test().take(np.zeros(2, int))
    altered = AlteredImages(digit, np.array([0.0, 90.0]), np.zeros(2), np.arange(2))
    chosen = Backbone.choose(str(backbone), 8, None)
    before, after = chosen.of_rows(digit, settings), chosen.of_rows(altered, settings)
    assert [torch.allclose(before[n], after[n], atol=1e-5) for n in (0, 1)] == [True, False]


def test_a_vit_without_a_pooler_gives_its_first_token_at_the_only_side_it_takes(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 48, "patch_size": 16}
    model = ViTForImageClassification(
        ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    )
    model.save_pretrained(tmp_path)
    chosen = Backbone.choose(str(tmp_path), 8, None)
    assert (chosen.side, chosen.width) == (48, 8)
    with pytest.raises(FedgenError, match="at 32x32 pixels"):
        Backbone.choose(str(tmp_path), 8, 32)
    pixels = torch.zeros(1, 3, 48, 48, dtype=torch.uint8)
    with seeded(0):
        first = Network(tmp_path).features(pixels, with_patches=False)
    assert first.equal(Network(tmp_path).features(pixels, with_patches=False))


def test_dinov2_gets_its_own_sides_and_an_older_model_keeps_its_features(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 8, "image_size": 224, "patch_size": 14}
    folder = tmp_path / "dinov2"
    Dinov2Model(Dinov2Config(num_hidden_layers=1, num_attention_heads=1, **sizes)).save_pretrained(
        folder
    )
    assert Backbone.choose(str(folder), 200, None).side == 224
    assert Backbone.choose(str(folder), 32, 126).side == 126
    new = Backbone.choose(str(folder), 32, None)
    assert (new.side, new.width) == (98, 16)

    old = Backbone(**new.model_dump(exclude={"with_patches"}) | {"width": 8})
    settings = compose(["data=digits", f"data.backbone={folder}", f"data.root={tmp_path}"])
    digits = source_of(settings.data).load_test().take(np.arange(3))
    both, first_token = new.of_rows(digits, settings), old.of_rows(digits, settings)
    assert torch.allclose(both[:, :8] * 2**0.5, first_token, atol=1e-3)
    assert not torch.allclose(both[:, 8:], both[:, :8], atol=1e-2)


@pytest.mark.parametrize("fault", ["pickle", "other weights", "missing weights", "damaged"])
def test_bad_files_are_named(backbone, tmp_path, fault):
    folder = shutil.copytree(backbone, tmp_path / "bad")
    weights, config = folder / "model.safetensors", folder / "config.json"
    if fault == "pickle":
        weights.rename(folder / "pytorch_model.bin")
    elif fault == "other weights":
        other = {"model_args": {"checkpoint_path": str(folder / "weights.pth")}}
        config.write_text(json.dumps(json.loads(config.read_text()) | other))
    elif fault == "missing weights":
        safetensors.torch.save_file({"odd": torch.zeros(1)}, weights)
    else:
        weights.write_bytes(weights.read_bytes()[:1000])
    expected = {"pickle": "has no model", "other weights": "names other", "damaged": "Cannot load"}
    with pytest.raises(FedgenError, match=expected.get(fault, "lacks")):
        Backbone.choose(str(folder), 8, None)


def test_what_needs_pixels_is_refused():
    with pytest.raises(FedgenError, match="pixels are needed by downstream=cnn"):
        compose(["data.backbone=timm/resnet18.a1_in1k", "downstream=cnn"])


@pytest.mark.parametrize("at_site", ["none", "other", "copy"])
def test_a_real_site_loads_only_the_backbone_that_it_was_given(backbone, sites, tmp_path, at_site):
    real = RealSites(tmp_path, {f"site-{colour}": 1 for colour in COLOURS})
    for name, flags in real.flags.items():
        flags |= {"data-kind": "image_folder", "data-path": str(sites / name)}
        if at_site == "copy":
            flags["backbone"] = str(shutil.copytree(backbone, tmp_path / name / "backbone"))
        elif at_site == "other":
            flags["backbone"] = str(save_timm(tmp_path / name / "backbone", 1))
    job = ["data=image_folder", f"data.backbone={backbone}", "evaluation.generator=false"]
    folder = RunFolder((settings := real.settings(*job)).output_dir)
    folder.start(settings, requested=settings)
    if at_site == "copy":
        run_pipeline(real.grid, folder)
        assert folder.metrics()["downstream.accuracy"] == 1
        assert (tmp_path / "site-red" / "feature_cache").is_dir()
    else:
        with pytest.raises(
            FedgenError, match="no --backbone" if at_site == "none" else "other files"
        ):
            run_pipeline(real.grid, folder)
