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


@pytest.mark.parametrize("sides", [(32, 32), (16, 128), (128, 16)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_ramp_is_shifted_stretched_and_slanted_a_little_whatever_the_shape(sides, axis):
    variety = Variety((1, *sides), 1)
    variety.strengths.fill_(1)
    places = torch.meshgrid(*(torch.arange(side) + 0.5 for side in sides), indexing="ij")[axis]
    with seeded(0):
        moved = variety.varied(places.flatten().expand(500, -1), 0).view(-1, *sides)
    middle = moved[:, sides[0] // 2 - 2 : sides[0] // 2 + 2, sides[1] // 2 - 2 : sides[1] // 2 + 2]
    shifts = middle.mean((1, 2)) / sides[axis] - 0.5
    stretches, slants = (middle.diff(dim=1 + way).mean((1, 2)) for way in (axis, 1 - axis))
    assert float(shifts.mean()) == pytest.approx(0, abs=0.01)
    assert float(shifts.std()) == pytest.approx(0.05, rel=0.2)
    assert float(stretches.std()) == pytest.approx(0.1, rel=0.3)
    assert 0.01 < float(slants.std()) < 0.12


@pytest.mark.parametrize(("share", "strength"), [(0, 1), (0.075, 0.5), (0.16, 0)])
def test_it_fades_as_the_mean_holds_more_of_the_detail(share, strength):
    variety = Variety(SHAPE, 1)
    with seeded(0):
        variety.refit(0, share**0.5 * textures(1) + (1 - share) ** 0.5 * textures(256))
    assert float(variety.strengths) == pytest.approx(strength, abs=0.06)


def test_blank_and_tiny_images_are_left_alone():
    with seeded(0):
        blank, tiny = 0 * textures(256), textures(256, (1, 8, 8))
        assert varied(blank).equal(blank) and varied(tiny, (1, 8, 8)).equal(tiny)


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
