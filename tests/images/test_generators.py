import pytest
import torch
from torch import nn

from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.images.schema import ImageSchema
from fedgen.learning.examples import Batch, Examples
from fedgen.learning.spec import ModelSpec
from fedgen.learning.training import Plan, train
from fedgen.runs.model_file import load_model, save_model

KINDS = ["cgan", "acgan", "conv_cvae", "diffusion"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


@pytest.fixture(scope="module")
def specs():
    return {kind: ModelSpec.of(compose([f"generator={kind}"]).generator) for kind in KINDS}


def build(spec, shape=(1, 8, 8), *, experts=False, **options):
    spec = spec.model_copy(update={"class_experts": experts, "options": spec.options | options})
    with seeded(0):
        return spec, spec.build(ImageSchema(shape=shape, classes=("a", "b"), binarize=False))


def halves(count, shape=(1, 8, 8)):
    """Class 0 is bright at the top, and class 1 at the bottom."""
    labels = torch.arange(count) % 2
    is_top = (torch.arange(shape[1]) < shape[1] / 2)[:, None]
    bright = is_top != labels.bool()[:, None, None, None]
    with seeded(0):
        return Examples.of((150 * bright + torch.randint(100, (count, *shape))).byte(), labels)


def fit(model, examples, epochs=1):
    with seeded(0):
        for name, part in model.parts().items():
            train(part, model.examples_for(name, examples), Plan(epochs, 16, (3e-3, 0.0)))
    return model.eval()


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_what_sets_the_classes_apart(specs, kind):
    examples = halves(160)
    model = fit(build(specs[kind])[1], examples, epochs=10)
    with seeded(0):
        for step in range(model.refit_steps()):
            model.refit(model.sums(examples, step, min_count=5), step)
        samples = model.draw(100)
    top, bottom = (half.float().mean((1, 2, 3)) for half in samples.features.chunk(2, dim=2))
    assert ((bottom - top) * (2 * samples.labels - 1) > 10).float().mean() > 0.9


@pytest.mark.parametrize("shape", [(3, 13, 22), (1, 1, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_experts_take_any_shape_and_one_image_and_survive_saving(specs, kind, shape, tmp_path):
    spec, model = build(specs[kind], shape, experts=True)
    save_model(tmp_path / "m", spec, fit(model, halves(2, shape)))
    drawn = []
    for copy in (model, load_model(tmp_path / "m")[1]):
        with seeded(1):
            drawn.append(copy.draw(3).features)
    assert drawn[0].shape == (3, *shape)
    assert drawn[0].equal(drawn[1])


@pytest.mark.parametrize("kind", KINDS)
def test_an_example_moves_no_loss_but_its_own(specs, kind):
    """DP-SGD rests on this."""
    examples = halves(4)
    model = fit(build(specs[kind])[1], examples).train()
    changed = Batch(examples.features.clone(), examples.labels.clone())
    changed.features[0], changed.labels[0] = 0, 1
    for objective in model.objectives():
        losses = []
        for batch in (Batch(examples.features, examples.labels), changed):
            with seeded(0):
                losses.append(objective.loss(batch))
        assert losses[0][0] != losses[1][0]
        assert torch.allclose(losses[0][1:], losses[1][1:])


def test_the_large_diffusion_preset_has_only_layers_with_gradients_by_example():
    model = build(ModelSpec.of(compose(["generator=diffusion_large"]).generator), (3, 9, 9))[1]
    layers = {type(layer) for layer in model.modules() if list(layer.parameters(recurse=False))}
    assert layers == {nn.Linear, nn.Conv2d, nn.Embedding, nn.GroupNorm}
    assert model.eval().draw(1).features.shape == (1, 3, 9, 9)


def test_diffusion_samples_from_its_averaged_weights_with_guidance(specs):
    model = fit(build(specs["diffusion"])[1], halves(64))

    def draw():
        with seeded(0):
            return model.draw(4).features

    before = draw()
    for weight in model.parameters():
        nn.init.zeros_(weight)
    assert draw().equal(before)
    model.options = model.options.model_copy(update={"guidance": 0.0})
    assert not draw().equal(before)


@needs_gpu
@pytest.mark.parametrize("experts", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_on_a_gpu_with_flat_memory(specs, kind, experts):
    model, used = build(specs[kind], experts=experts)[1].cuda(), []
    for _ in range(4):
        assert fit(model, halves(32)).draw(4).features.device.type == "cpu"
        used.append(torch.cuda.memory_allocated())
    assert used[-1] <= used[1]
