import pytest
import torch

from fedgen.compute import seeded
from fedgen.config.compose import compose
from fedgen.images.models.variety import Variety
from fedgen.images.schema import ImageSchema
from fedgen.learning.examples import Examples
from fedgen.learning.spec import ModelSpec
from fedgen.runs.model_file import load_model, save_model

SHAPE = (3, 24, 32)


def textures(count, shape=SHAPE):
    return (0.5 + 0.1 * torch.randn(count, *shape)).flatten(1)


def varied(samples, shape=SHAPE):
    variety = Variety(shape, 1)
    variety.refit(0, samples)
    return variety.varied(samples, 0)


def unevenness(samples):
    """How much the left half's texture differs from the right half's."""
    left, right = (half.std((1, 2, 3)) for half in samples.view(-1, *SHAPE).chunk(2, dim=3))
    return float((left / right).log().std())


def test_even_textures_become_uneven_and_keep_their_brightness():
    with seeded(0):
        samples = textures(256)
        after = varied(samples)
    assert unevenness(samples) < 0.05 and unevenness(after) > 0.15
    assert torch.allclose(after.mean(1), samples.mean(1), atol=0.02)


def test_a_smooth_shape_is_moved_a_little_and_to_no_one_side():
    variety, ramp = Variety(SHAPE, 1), torch.linspace(0, 1, 32).expand(500, *SHAPE).flatten(1)
    with seeded(0):
        variety.refit(0, textures(256))
        middle = variety.varied(ramp, 0).view(-1, *SHAPE)[:, 0, 12, 15:17].mean(1)
    assert float(middle.mean()) == pytest.approx(0.5, abs=0.01)
    assert 0.03 < float(middle.std()) < 0.07


@pytest.mark.parametrize("shape", [SHAPE, (1, 8, 8), (1, 1, 3), (3, 1, 40)])
def test_aligned_and_blank_images_are_left_alone(shape):
    with seeded(0):
        for samples in (textures(1, shape) + textures(256, shape), 0 * textures(256, shape)):
            assert varied(samples, shape).equal(samples)


def test_a_generator_fits_each_class_apart_and_stores_that(tmp_path):
    spec = ModelSpec.of(compose(["generator=conv_cvae", "generator.skew_remedy=none"]).generator)
    labels = torch.arange(400) % 2
    with seeded(0):
        model = spec.build(ImageSchema(shape=SHAPE, classes=("loose", "aligned"), binarize=False))
        model.decoder[-2].weight.data.zero_()  # An untrained decoder would draw a fixed pattern.
        images = textures(400) + labels[:, None] * (textures(1) - 0.5)
        examples = Examples.of((255 * images.clamp(0, 1)).byte().view(-1, *SHAPE), labels)
        for step in range(model.refit_steps()):
            model.refit(model.sums(examples, step, min_count=5), step)
        save_model(tmp_path / "model", spec, model)
        samples = load_model(tmp_path / "model")[1].draw(400)
    loose, aligned = (samples.features[samples.labels == label].float() for label in (0, 1))
    assert unevenness(loose) > 2 * unevenness(aligned)
